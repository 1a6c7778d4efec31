#include "device/cpu/cpu_executor.hpp"

#include "device/cpu/cpu_kernels.hpp"
#include "kernels/executor.hpp"

#include <cstring>
#include <span>
#include <utility>

namespace gpuccl::cpu {
namespace {

/// Simple, in the long runs that a CPU likes, and with every reduction.
struct HostWire {
  static constexpr bool flags_in_data = false;

  static unsigned wire_bytes(unsigned length) { return length; }

  static bool move(const Execution &execution, const Portion &portion, uint32_t & /*first_seat*/) {
    std::array<const char *, 5> operands{};
    size_t count = 0;
    const auto add = [&](bool used, const char *operand) {
      operands[count] = operand;
      count += used ? 1 : 0;
    };
    add(portion.has(Instruction::receives), portion.incoming);
    add(portion.locals > 0, portion.first_local);
    add(portion.locals > 1, portion.target);
    const size_t sources = count;
    add(portion.has(Instruction::sends), portion.outgoing);
    add(portion.has(Instruction::writes), portion.target);
    if (count == sources || portion.bytes == 0) {
      return true;
    }
    // A reduction of one source leaves the holes of its elements alone.
    if (sources > 1 || (!execution.reduction.copies() && facts_of(execution.reduction).has_holes)) {
      run(execution.reduction, Shape::fan, std::span(operands).first(count), sources,
          portion.bytes);
      return true;
    }
    for (size_t target = 1; target < count; ++target) {
      std::memmove(const_cast<char *>(operands[target]), operands[0], portion.bytes);
    }
    return true;
  }
};

template <class Wire> bool run_lanes(const Execution &execution) {
  LaneTasks tasks;
  const LaneRun<Wire, LoneThread> lanes(execution, tasks);
  bool finished = true;
  for (unsigned lane = 0; lane < execution.lanes; ++lane) {
    finished &= lanes.run(lane);
  }
  return finished;
}

template <Protocol Which> using LoneWire = WireOf<Which, LoneThread, line_seats>;

} // namespace

bool HostLanes::advance() {
  LaneTasks unused;
  const LaneRun<HostWire, LoneThread> run(execution_, unused);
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
        const TaskMaker<HostWire> maker(execution_, index, lane.position);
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

Execution unguarded(const Execution &execution, const GuardedMemory &memory) {
  const auto unguard = [&]<class T>(T *&address) {
    address = reinterpret_cast<T *>(memory.unguard(reinterpret_cast<const char *>(address)));
  };
  Execution real = execution;
  unguard(real.table);
  unguard(real.input);
  unguard(real.output);
  unguard(real.scratch);
  unguard(real.device_room);
  unguard(real.inbox_room);
  unguard(real.outboxes);
  unguard(real.proxy_inboxes);
  for (PeerLink &link : std::span(real.links, real.link_count)) {
    unguard(link.mailroom);
  }
  return real;
}

bool run(Execution execution) {
  execution.patience =
      1; // A lane that waits holds up the others, and leaving costs next to nothing.
  switch (execution.protocol) {
  case Protocol::ll: return run_lanes<LoneWire<Protocol::ll>>(execution);
  case Protocol::ll128: return run_lanes<LoneWire<Protocol::ll128>>(execution);
  default: return run_lanes<LoneWire<Protocol::simple>>(execution);
  }
}

} // namespace gpuccl::cpu
