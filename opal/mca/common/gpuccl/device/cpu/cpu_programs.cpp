#include "device/cpu/cpu_programs.hpp"

#include "device/cpu/cpu_kernels.hpp"
#include "device/cpu/cpu_runtime.hpp"
#include "device/cpu/gpu_arithmetic.hpp"
#include "kernels/hardware_queue.hpp"
#include "kernels/program/jobs.hpp"

#include <thread>

namespace gpuccl::cpu {
namespace {

/// One thread is a whole block.
struct OneThread : LoneThread {
  static constexpr bool alone = true;
  static constexpr unsigned worker_bits = 0;
  static constexpr unsigned least_group_bits = 0;
  static constexpr unsigned polls_per_report = 64;

  static bool leads() { return true; }
  static bool signals() { return true; }
  static unsigned workers() { return 1; }
  static bool syncs() { return true; }
  static bool works() { return true; }
  static unsigned worker() { return 0; }
  template <class Visitor> static void for_sync_threads(unsigned count, Visitor visit) {
    for (unsigned index = 0; index < count; ++index) {
      visit(index);
    }
  }
  static void relax() { std::this_thread::yield(); }
  template <class T> static T *reach(T *address) {
    return reinterpret_cast<T *>(unguard(reinterpret_cast<const char *>(address)));
  }

  static void reach_all(Execution &execution) {
    const auto change = [](auto *&...addresses) { ((addresses = reach(addresses)), ...); };
    change(execution.table, execution.input, execution.output, execution.scratch, execution.state,
           execution.outboxes, execution.proxy_inboxes);
    std::ranges::for_each(std::span(execution.inboxes, execution.ranks), change);
  }
  static void fold(Reduction reduction, const stream::Operands &operands, uint64_t bytes) {
    std::array<const char *, size_t{2} * stream::max_ranks> places{};
    for (unsigned i = 0; i < operands.sources + operands.targets; ++i) {
      places[i] = i < operands.sources ? operands.source(i) : operands.target(i - operands.sources);
    }
    run(reduction, Shape::fan, std::span(places).first(operands.sources + operands.targets),
        operands.sources, bytes);
  }
  static void carry(stream::CopyKind /*kind*/, const char *from, char *to, uint64_t bytes,
                    unsigned /*thread*/, unsigned /*threads*/) {
    std::copy_n(from, bytes, to);
  }
};

bool run_one_block(const stream::Program &program, unsigned block) {
  const GpuArithmetic as_on_gpu; // A schedule also sums the padding of short blocks.
  stream::BlockShared shared;
  return stream::run_block<OneThread>(program, block, shared);
}

} // namespace

bool run_in_turn(const stream::Program &program) {
  bool finished = true;
  for (unsigned block = 0; block < program.blocks; ++block) {
    finished &= run_one_block(program, block);
  }
  return finished;
}

void run_side_by_side(const stream::Program &program) {
  std::vector<std::jthread> others;
  for (unsigned block = 1; block < program.blocks; ++block) {
    others.emplace_back([&program, block, queue = hardware_queue()] {
      hardware_queue_of_thread = queue;
      run_one_block(program, block);
    });
  }
  run_one_block(program, 0);
}

} // namespace gpuccl::cpu
