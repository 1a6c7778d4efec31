#include "kernels/entries.hpp"

#include "kernels/block.hpp"
#include "kernels/executor.hpp"

namespace gpuccl {

template <Protocol Which>
__global__ void GPUCCL_BOUNDS(executor_threads, 1)
    executor_entry(const GPUCCL_IN_PLACE_ARGUMENT Execution argument, Completion completion) {
  const Execution &execution = in_place(argument);
  __shared__ LaneTasks tasks;
  const bool finished =
      LaneRun<WireOf<Which, GpuBlock>, GpuBlock>(execution, tasks).run(blockIdx.x);
  report(completion, !finished, &execution.device_room->block_tally);
}

const void *entry_for(Protocol protocol) {
  switch (protocol) {
  case Protocol::ll: return reinterpret_cast<const void *>(&executor_entry<Protocol::ll>);
  case Protocol::ll128: return reinterpret_cast<const void *>(&executor_entry<Protocol::ll128>);
  default: return reinterpret_cast<const void *>(&executor_entry<Protocol::simple>);
  }
}

} // namespace gpuccl
