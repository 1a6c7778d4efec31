// One communicator's sends and receives, in a kernel with nothing else in it. Like a short
// collective, they are mostly the time that their instructions take to arrive.
#include "kernels/entries.hpp"

#include "kernels/p2p/send_receive.hpp"
#include "kernels/program/gpu_workers.hpp"

namespace gpuccl {

__global__ void GPUCCL_BOUNDS(stream::sync_threads + stream::workers, 1)
    p2p_entry(const GPUCCL_IN_PLACE_ARGUMENT stream::Program program, Completion /*completion*/) {
  using namespace stream;
  __shared__ P2pShared shared;
  GpuThreads::follow_stream();
  SendReceive<GpuWorkers>(first_job(in_place(program)), blockIdx.x, shared).run();
}

const void *entry_for_p2p() { return reinterpret_cast<const void *>(&p2p_entry); }

} // namespace gpuccl
