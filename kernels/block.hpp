// A GPU thread block: its barrier, and how the last block of a kernel tells the host.
#pragma once

#include "kernels/protocols/signal.hpp"
#include "kernels/work.hpp"

namespace gpuccl {

struct GpuBlock {
  __device__ static unsigned thread() { return threadIdx.x; }
  __device__ static unsigned threads() { return blockDim.x; }
  __device__ GPUCCL_NO_CALL static void barrier() {
    drain_stores();
    __syncthreads();
  }
  __device__ GPUCCL_NO_CALL static bool all(bool value) {
    drain_stores();
    return __syncthreads_and(static_cast<int>(value)) != 0;
  }

private:
  /// AMD's barrier leaves stores in flight, and a release waits only for those of its own wave.
  __device__ static void drain_stores() {
#if defined(__HIP_DEVICE_COMPILE__)
    wait_for_memory();
#endif
  }
};

/// The last row may have blocks beyond those that were asked for.
__device__ inline unsigned block_index() { return blockIdx.y * most_row_blocks + blockIdx.x; }

/// Where the kernel's first argument lies. hipcc would give each thread a copy in memory.
template <class T>
__device__ GPUCCL_NO_CALL inline const T &in_place([[maybe_unused]] const T &first) {
#if defined(__HIP_DEVICE_COMPILE__)
  return *(const T *)__builtin_amdgcn_kernarg_segment_ptr();
#else
  return first;
#endif
}

/// Comes first in a kernel that reads peers' buffers and waits for no signal. AMD's GPUs cache
/// other GPUs' memory, and a launch leaves those lines alone. Before a kernel with too many blocks
/// to report, the host has them dropped.
__device__ inline void forget_peers_memory([[maybe_unused]] Completion completion) {
#if defined(__HIP_DEVICE_COMPILE__)
  if (completion.tickets != nullptr && !completion.writes_locally) {
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
  }
#endif
}

/// Finished blocks in the low half, stalled ones in the high.
static __device__ uint64_t block_tallies[queues];

/// The host sees this sooner than it would see the stream drain.
__device__ GPUCCL_NO_CALL inline void report(Completion completion, bool stalled,
                                             uint64_t *counter) {
  if (completion.tickets == nullptr) {
    return;
  }
  GpuBlock::barrier();
  if (GpuBlock::thread() != 0) {
    return;
  }
  if (gridDim.x > 1) {

    const uint64_t tally = add_to_tally(counter, uint64_t{stalled} << 32 | 1);
    if (static_cast<uint32_t>(tally) != gridDim.x) {
      return;
    }
    *counter = 0;
    stalled = tally >> 32 != 0;
  }
  if (stalled) {
    *completion.stalled = completion.ticket;
  }
#if defined(__HIP_DEVICE_COMPILE__)
  if (completion.finishes_in_stream) {
    return;
  }
#elif defined(__CUDA_ARCH__)
  // Everything reaches that memory through this GPU's L2 cache, so the smaller fence does, 0.5 µs
  // sooner.
  if (completion.writes_locally) {
    if (gridDim.x == 1) { // Otherwise the count was that fence.
      asm volatile("fence.acq_rel.gpu;" ::: "memory");
    }
    asm volatile("st.relaxed.sys.u64 [%0], %1;" ::"l"(&completion.tickets->finished),
                 "l"(completion.ticket)
                 : "memory");
    return;
  }
#endif
  release(&completion.tickets->finished, completion.ticket);
}

__device__ GPUCCL_NO_CALL inline void report(Completion completion, bool stalled) {
  report(completion, stalled, &block_tallies[completion.ticket % queues]);
}

} // namespace gpuccl
