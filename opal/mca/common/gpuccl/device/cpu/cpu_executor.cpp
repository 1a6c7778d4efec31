#include "device/cpu/cpu_executor.hpp"

#include "device/cpu/cpu_kernels.hpp"
#include "device/cpu/cpu_programs.hpp"
#include "kernels/executor/executor.hpp"

#include <cstring>
#include <span>
#include <utility>

namespace gpuccl::cpu {
namespace {

/// Simple, in the long runs that a CPU likes, and with every reduction.
struct HostWire {
  static constexpr bool flags_in_data = false;

  static unsigned wire_bytes(unsigned length) { return length; }

  static bool move(const Execution &execution, const SliceWork &work, uint32_t &first_seat) {
    if (work.divides(execution)) {
      return SimpleProtocol<LoneThread>::move(execution, work, first_seat);
    }
    std::array<const char *, 5> operands{};
    size_t count = 0;
    const auto add = [&](bool used, const char *operand) {
      operands[count] = operand;
      count += used ? 1 : 0;
    };
    add(work.has(Instruction::receives), work.incoming);
    add(work.locals > 0, work.first_local);
    add(work.locals > 1, work.target);
    const size_t sources = count;
    add(work.has(Instruction::sends), work.outgoing);
    add(work.has(Instruction::writes), work.target);
    if (count == sources || work.bytes == 0) {
      return true;
    }
    // A reduction of one source leaves the holes of its elements alone.
    if (sources > 1 || (!execution.reduction.copies() && facts_of(execution.reduction).has_holes)) {
      run(execution.reduction, Shape::fan, std::span(operands).first(count), sources, work.bytes);
      return true;
    }
    for (size_t target = 1; target < count; ++target) {
      std::memmove(const_cast<char *>(operands[target]), operands[0], work.bytes);
    }
    return true;
  }
};

} // namespace

bool HostLanes::advance() {
  LaneTasks unused;
  const LaneRun<HostWire, LoneThread> run(execution_, 0, unused);
  const unsigned end = lane_positions(execution_);
  bool moved = false;
  for (unsigned index = 0; index < lanes_.size(); ++index) {
    Lane &lane = lanes_[index];
    const Instruction *table = execution_.table + size_t{index} * execution_.lane_instructions;
    for (uint32_t seat = 0; lane.position < end; ++lane.position, lane.has_task = false) {
      if (!std::exchange(lane.has_task, true)) {
        const uint32_t flags = table[lane.position % execution_.lane_instructions].flags;
        if (flags == 0) {
          continue;
        }
        const TaskMaker<HostWire> maker(execution_, 0, index, lane.position);
        (flags & TaskMaker<HostWire>::edges) != 0 ? maker.make(lane.task)
                                                  : maker.make_inner(lane.task);
      }
      if (!run.perform(lane.task, seat)) {
        break;
      }
      moved = true;
    }
    unfinished_ -= lane.position == end && !std::exchange(lane.finished, true) ? 1 : 0;
  }
  return moved;
}

} // namespace gpuccl::cpu
