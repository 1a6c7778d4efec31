#include "kernels/entries.hpp"

#include "kernels/executor/schedule_block.hpp"
#include "kernels/program/gpu_threads.hpp"

namespace gpuccl {

template <Protocol Which>
__global__ void GPUCCL_BOUNDS(executor_threads, 1)
    executor_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program argument, Completion completion) {
  using namespace stream;
  __shared__ LaneTasks tasks;
  GpuThreads::follow_stream();
  const Job &job = first_job(in_place(argument));
  const Round &round = first_round(job);
  const ScheduleBlock<Which, GpuThreads> block(job, round, execution_of(round), blockIdx.x);
  report(completion, !block.run(tasks), &execution_of(round).state->block_tally);
}

const void *entry_for(Protocol protocol) {
  switch (protocol) {
  case Protocol::ll: return reinterpret_cast<const void *>(&executor_entry<Protocol::ll>);
  case Protocol::ll128: return reinterpret_cast<const void *>(&executor_entry<Protocol::ll128>);
  default: return reinterpret_cast<const void *>(&executor_entry<Protocol::simple>);
  }
}

} // namespace gpuccl
