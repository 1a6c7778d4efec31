// The one signalling primitive: a 64-bit generation, released and acquired at system scope.
#pragma once

#include "kernels/portability.hpp"

#include <cstdint>

namespace gpuccl {

/// Where counters start. Should any be cut to 16 or 32 bits, that shows at once, not after hours.
constexpr uint64_t first_generation = (uint64_t{1} << 32) - 256;

/// A GPU faults on an access that is not aligned, so the host does too.
GPUCCL_SHARED void require_aligned([[maybe_unused]] const void *address,
                                   [[maybe_unused]] unsigned bytes) {
#if !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__)
  if (reinterpret_cast<uintptr_t>(address) % bytes != 0) {
    __builtin_trap();
  }
#endif
}

#if defined(__HIP_DEVICE_COMPILE__)
/// Waits for all that this wave has in flight. It follows each fence that releases, since LLVM 21
/// drops the wait for a write-back of the cache if nothing else is in flight.
GPUCCL_SHARED void wait_for_memory() {
  asm volatile(".if .amdgcn.gfx_generation_number >= 12\n"
               "s_wait_loadcnt 0\n"
               "s_wait_storecnt 0\n"
               ".elseif .amdgcn.gfx_generation_number >= 10\n"
               "s_waitcnt vmcnt(0)\n"
               "s_waitcnt_vscnt null, 0\n"
               ".else\n"
               "s_waitcnt vmcnt(0)\n"
               ".endif" ::
                   : "memory");
}
#endif

// NOLINTNEXTLINE(readability-non-const-parameter): the store is not seen through the builtin
GPUCCL_SHARED void release(uint64_t *flag, uint64_t generation) {
  require_aligned(flag, sizeof *flag);
#if defined(__CUDA_ARCH__)
  asm volatile("st.release.sys.u64 [%0], %1;" ::"l"(flag), "l"(generation) : "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  wait_for_memory();
  __atomic_store_n(flag, generation, __ATOMIC_RELAXED);
#else
  __atomic_store_n(flag, generation, __ATOMIC_RELEASE);
#endif
}

GPUCCL_SHARED uint64_t acquire(const uint64_t *flag) {
  require_aligned(flag, sizeof *flag);
#if defined(__CUDA_ARCH__)
  uint64_t generation;
  asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(generation) : "l"(flag) : "memory");
  return generation;
#else
  return __atomic_load_n(flag, __ATOMIC_ACQUIRE);
#endif
}

/// Returns the sum. It orders the accesses of all blocks of one GPU that have added before.
// NOLINTNEXTLINE(readability-non-const-parameter): the store is not seen through the builtin
GPUCCL_SHARED uint64_t add_to_tally(uint64_t *tally, uint64_t term) {
#if defined(__CUDA_ARCH__)
  uint64_t before;
  asm volatile("atom.acq_rel.gpu.add.u64 %0, [%1], %2;"
               : "=l"(before)
               : "l"(tally), "l"(term)
               : "memory");
  return before + term;
#elif defined(__HIP_DEVICE_COMPILE__)
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
  wait_for_memory();
  return __hip_atomic_fetch_add(tally, term, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT) + term;
#else
  return __atomic_add_fetch(tally, term, __ATOMIC_ACQ_REL);
#endif
}

} // namespace gpuccl
