// The roles of a GPU block's threads on a stream.
#pragma once

#include "kernels/block.hpp"
#include "kernels/program/program.hpp"

namespace gpuccl::stream {

struct GpuThreads : GpuBlock {
  static constexpr bool alone = false;
  static constexpr unsigned worker_bits = 9;
  static constexpr unsigned least_group_bits = 5;
  static constexpr unsigned polls_per_report = 1024;
  static_assert(stream::workers == 1 << worker_bits);

  /// Comes first. The kernel may have been started while the one before it was still ending.
  __device__ static void follow_stream() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  }
  __device__ static bool leads() { return thread() == 0; }
  __device__ static bool signals() { return thread() == sync_threads - 1; }
  __device__ static unsigned workers() { return threads() - sync_threads; }
  __device__ static bool syncs() { return thread() < sync_threads; }
  __device__ static bool works() { return thread() >= sync_threads; }
  __device__ static unsigned worker() { return thread() - sync_threads; }
  template <class Visitor> __device__ static void for_sync_threads(unsigned count, Visitor visit) {
    GPUCCL_ROLLED
    for (unsigned index = thread(); !works() && index < count; index += sync_threads) {
      visit(index);
    }
  }
  __device__ static void relax() {}
  template <class T> __device__ static T *reach(T *address) { return address; }
  __device__ static void reach_all(Execution & /*execution*/) {}
};

} // namespace gpuccl::stream
