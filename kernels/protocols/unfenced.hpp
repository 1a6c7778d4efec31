// Accesses that other GPUs see whole and at once, but that order nothing else. On the host, where
// order is free, they acquire and release.
#pragma once

#include "kernels/protocols/signal.hpp"
#include "kernels/vectors.hpp"

namespace gpuccl {

GPUCCL_SHARED void post(uint64_t *word, uint64_t value) {
#if defined(__CUDA_ARCH__)
  asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
#else
  release(word, value);
#endif
}

/// Each half is whole. The host reads the second first, and writes it last.
GPUCCL_SHARED Vector peek_vector(const char *from) {
  require_aligned(from, vector_bytes);
  Halves value;
#if defined(__CUDA_ARCH__)
  asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
               : "=l"(value.word[0]), "=l"(value.word[1])
               : "l"(from)
               : "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  value.word[0] = __atomic_load_n(reinterpret_cast<const uint64_t *>(from), __ATOMIC_RELAXED);
  value.word[1] = __atomic_load_n(reinterpret_cast<const uint64_t *>(from) + 1, __ATOMIC_RELAXED);
#else
  value.word[1] = acquire(reinterpret_cast<const uint64_t *>(from) + 1);
  value.word[0] = acquire(reinterpret_cast<const uint64_t *>(from));
#endif
  return same_bits<Vector>(value);
}

GPUCCL_SHARED void post_vector(char *to, const Vector &vector) {
  require_aligned(to, vector_bytes);
  const auto value = same_bits<Halves>(vector);
#if defined(__CUDA_ARCH__)
  asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(value.word[0]),
               "l"(value.word[1])
               : "memory");
#else
  post(reinterpret_cast<uint64_t *>(to), value.word[0]);
  post(reinterpret_cast<uint64_t *>(to) + 1, value.word[1]);
#endif
}

/// Orders this thread's accesses, and those it has seen, for the other lanes of its GPU.
GPUCCL_SHARED void fence_lanes() {
#if defined(__CUDA_ARCH__)
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "agent");
  wait_for_memory();
#endif
}

/// Brings a wave together again, so that its next access is one instruction.
GPUCCL_SHARED void converge() {
#if defined(__CUDA_ARCH__)
  __syncwarp();
#endif
}

} // namespace gpuccl
