// How a kernel waits. In a plain call it leaves after a while, and is launched again. On a stream
// it spins, and now and then looks whether the host wants it to leave, and says whom it waits for.
#pragma once

#include "kernels/hardware_queue.hpp"
#include "kernels/program/program.hpp"
#include "kernels/protocols/unfenced.hpp"

namespace gpuccl::stream {

/// Leaves zero behind.
// NOLINTNEXTLINE(readability-non-const-parameter): the store is not seen through the builtin
GPUCCL_SHARED uint64_t claim(uint64_t *counter) {
#if defined(__CUDA_ARCH__)
  return atomicExch(reinterpret_cast<unsigned long long *>(counter), 0);
#elif defined(__HIP_DEVICE_COMPILE__)
  return __atomic_exchange_n(counter, 0, __ATOMIC_RELAXED);
#else
  return __atomic_exchange_n(counter, 0, __ATOMIC_ACQUIRE);
#endif
}

GPUCCL_SHARED void fence_system() {
#if defined(__CUDA_ARCH__)
  asm volatile("fence.acq_rel.sys;" ::: "memory");
#elif defined(__HIP_DEVICE_COMPILE__)
  __threadfence_system();
  wait_for_memory();
#endif
}

// In a kernel with calls hipcc has half the vector registers, and the executor spills.
#if defined(__HIP_DEVICE_COMPILE__)
#define GPUCCL_SELDOM GPUCCL_SHARED
#else
#define GPUCCL_SELDOM GPUCCL_SHARED_CALL
#endif

template <class Threads> struct Watch {
  enum : int { nobody = -1 };

  Status *status;
  uint16_t launch;
  uint8_t in;
  /// As in a Round.
  uint8_t spin_limit = 0;
  bool in_team = false;

  /// False if the kernel must leave. `ready` may change `peer`.
  template <class Ready>
  [[nodiscard]] GPUCCL_SHARED bool until(const int &peer, Ready ready) const {
    uint32_t since = 0;
    const unsigned mask = (spin_limit != 0 ? spin_limit : Threads::polls_per_report) - 1;
    GPUCCL_ROLLED
    for (unsigned polls = 1; !ready(); ++polls) {
      Threads::relax();
      if ((polls & mask) == 0 && (status == nullptr || (since = report(*this, peer, since)) == 0)) {
        return false;
      }
    }
    return true;
  }

  /// Takes zero at first, and then its own result. That is zero if the kernel must leave.
  GPUCCL_SELDOM static uint32_t report(Watch watch, int peer, uint32_t since) {
    const uint64_t pulse = acquire(&watch.status->pulse);
    const bool in_default_queue =
        hardware_queue() != 0 && hardware_queue() == acquire(&watch.status->default_queue);
    const Wait wait{since != 0 ? since : static_cast<uint16_t>(pulse),
                    watch.launch,
                    static_cast<uint32_t>(peer) & Wait::unknown_peer,
                    watch.in_team,
                    in_default_queue,
                    watch.in};
    if (peer != nobody) {
      post(&watch.status->waits[peer % max_ranks], same_bits<uint64_t>(wait));
    }
    return (pulse & Status::stop) != 0 ? 0 : static_cast<uint32_t>(wait.since);
  }

  /// Returns false once the host has heard of it. Errors may be fatal, and then the program must
  /// not get to see the buffers.
  GPUCCL_SELDOM static bool fail(Watch watch, Mistake::Kind kind, int peer, uint64_t call,
                                 uint64_t own, uint64_t theirs) {
    Mistake &mistake = watch.status->mistakes[peer % max_ranks];
    post(reinterpret_cast<uint64_t *>(&mistake.peer), peer);
    post(&mistake.call, call);
    post(&mistake.own, own);
    post(&mistake.theirs, theirs);
    release(&mistake.kind, kind);
    while ((acquire(&watch.status->pulse) & Status::stop) == 0) {
      Threads::relax();
    }
    return false;
  }
};

} // namespace gpuccl::stream
