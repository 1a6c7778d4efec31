#include "kernels/entries.hpp"

#include "kernels/program/gpu_workers.hpp"
#include "kernels/program/jobs.hpp"

namespace gpuccl {

__global__ void GPUCCL_BOUNDS(stream::sync_threads + stream::workers, 1)
    stream_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program program, Completion completion) {
  __shared__ stream::BlockShared shared;
  stream::GpuThreads::follow_stream();
  report(completion, !stream::run_block<stream::GpuWorkers>(in_place(program), blockIdx.x, shared));
}

const void *entry_for_streams() { return reinterpret_cast<const void *>(&stream_entry); }

} // namespace gpuccl
