// Streams are dealt over a few hardware queues, and a kernel that waits holds up its whole queue.
#pragma once

#include "kernels/portability.hpp"

#include <cstdint>

namespace gpuccl {

/// The CPU back end sets it in the threads that run kernels.
inline thread_local uint64_t hardware_queue_of_thread = 0;

/// Names the one that this kernel is in. Zero on NVIDIA, whose kernels cannot tell.
GPUCCL_SHARED uint64_t hardware_queue() {
#if defined(__HIP_DEVICE_COMPILE__)
  return reinterpret_cast<uint64_t>(__builtin_amdgcn_queue_ptr());
#elif defined(__CUDA_ARCH__)
  return 0;
#else
  return hardware_queue_of_thread;
#endif
}

} // namespace gpuccl
