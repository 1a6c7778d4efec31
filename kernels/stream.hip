#include "kernels/entries.hpp"

#include "kernels/moves.hpp"
#include "kernels/stream/gpu_team.hpp"
#include "kernels/stream/jobs.hpp"

namespace gpuccl {

__global__ void GPUCCL_BOUNDS(stream::heralds + stream::workers, 1)
    stream_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program program) {
  __shared__ stream::Desk desk;
  stream::GpuThreads::follow_stream();
  stream::run_block<stream::GpuTeam>(in_place(program), blockIdx.x, desk);
}

__global__ void GPUCCL_BOUNDS(block_threads, 8)
    copies_entry(const GPUCCL_IN_PLACE_ARGUMENT Batch batch, const uint64_t *guard) {
  if (guard == nullptr || *guard == 0) {
    run_tiles<Copy>(in_place(batch), block_index(), threadIdx.x);
  }
}

const void *entry_for_copies() { return reinterpret_cast<const void *>(&copies_entry); }
const void *entry_for_streams() { return reinterpret_cast<const void *>(&stream_entry); }

} // namespace gpuccl
