// What the stream kernel's threads are given to copy and to reduce.
#pragma once

#include "kernels/fused/sweep.hpp"
#include "kernels/program/program.hpp"

namespace gpuccl::stream {

/// The program's data passes once, so it should leave the cache before the slots do.
enum class CopyKind : uint8_t { to_slot, from_slot, direct };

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

/// Copies that equal groups of the workers take side by side.
struct CopyList {
  struct Copy {
    const char *from;
    char *to;
    uint64_t bytes;
    CopyKind kind;
  };

  template <class Threads> GPUCCL_SHARED void set_count(unsigned copies) {
    unsigned bits = Threads::worker_bits;
    while (bits > Threads::least_group_bits && (copies << bits) > 1U << Threads::worker_bits) {
      --bits;
    }
    count = copies;
    group_bits = bits;
  }
  /// Up to `most` bytes of each, from `begin` on. In a slot they are at `in_slot` instead.
  template <class Threads>
  GPUCCL_SHARED void carry(uint64_t begin, uint64_t most, unsigned in_slot) const {
    const unsigned bits = group_bits;
    GPUCCL_ROLLED
    for (unsigned index = Threads::worker() >> bits; index < count;
         index += 1U << (Threads::worker_bits - bits)) {
      if (const Copy copy = copies[index]; begin < copy.bytes) {
        Threads::carry(copy.kind, copy.from + (copy.kind == CopyKind::from_slot ? in_slot : begin),
                       copy.to + (copy.kind == CopyKind::to_slot ? in_slot : begin),
                       smaller(most, copy.bytes - begin), Threads::worker() & ((1U << bits) - 1),
                       1U << bits);
      }
    }
  }

  unsigned count;
  unsigned group_bits;
  Copy copies[max_ranks];
};

} // namespace gpuccl::stream
