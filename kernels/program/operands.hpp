// What the stream kernel's threads are given to copy and to reduce.
#pragma once

#include "kernels/fused/sweep.hpp"

namespace gpuccl::stream {

/// The program's data passes once, so it should leave the cache before the slots do.
enum class Carriage : uint8_t { to_slot, from_slot, direct };

/// A fold's sources and then its targets. This rank's own have an offset apart from the slots'.
struct Operands {
  /// In the block's shared memory.
  char *const *places;
  uint64_t own_offset;
  uint64_t source_offset;
  uint64_t target_offset;
  unsigned sources;
  unsigned targets;
  /// Beyond the lists if it is not in them.
  unsigned own_source;
  unsigned own_target;
  bool aligned;

  [[nodiscard]] GPUCCL_SHARED const char *source(unsigned i) const {
    return places[i] + (i == own_source ? own_offset : source_offset);
  }
  [[nodiscard]] GPUCCL_SHARED char *target(unsigned i) const {
    return places[sources + i] + (i == own_target ? own_offset : target_offset);
  }
};

GPUCCL_SHARED unsigned count_bits(uint64_t bits) {
#if defined(__CUDA_ARCH__)
  return __popcll(bits);
#else
  return __builtin_popcountll(bits);
#endif
}

/// Gives each of those ranks an equal group of the workers: visit(rank, thread, threads).
template <class Threads, class Visitor> GPUCCL_SHARED void deal(uint64_t ranks, Visitor visit) {
  unsigned shift = Threads::worker_bits;
  while (shift > Threads::least_group_bits &&
         (count_bits(ranks) << shift) > 1U << Threads::worker_bits) {
    --shift;
  }
  const unsigned groups = 1U << (Threads::worker_bits - shift);
  GPUCCL_ROLLED
  for (unsigned skipped = Threads::worker() >> shift;; skipped = groups) {
    GPUCCL_ROLLED
    for (; skipped > 0; --skipped) {
      ranks &= ranks - 1;
    }
    if (ranks == 0) {
      return;
    }
    visit(count_bits(~ranks & (ranks - 1)), Threads::worker() & ((1U << shift) - 1), 1U << shift);
  }
}

} // namespace gpuccl::stream
