#include "kernels/entries.hpp"

#include "kernels/stream/gpu_team.hpp"
#include "kernels/stream/jobs.hpp"

namespace gpuccl {

__global__ void GPUCCL_BOUNDS(stream::heralds + stream::workers, 1)
    stream_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program program, Completion completion) {
  __shared__ stream::Desk desk;
  stream::GpuThreads::follow_stream();
  report(completion, !stream::run_block<stream::GpuTeam>(in_place(program), blockIdx.x, desk));
}

const void *entry_for_streams() { return reinterpret_cast<const void *>(&stream_entry); }

} // namespace gpuccl
