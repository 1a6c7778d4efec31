// Copies between blocks whose bytes lie in pieces, as derived datatypes describe them.
#pragma once

#include "kernels/fused/sweep.hpp"

namespace gpuccl {

struct Piece {
  /// Bytes of the element that come before it.
  uint64_t position;
  int64_t offset;
};

/// Where each byte of a block is. Runs repeat in nested loops, of which the outermost has no end.
/// A run is one piece of memory, or else the pieces of a table.
struct Strides {
  static constexpr unsigned max_inner_loops = 3;

  /// Zero for a contiguous block.
  uint64_t run_bytes;
  uint64_t outer_stride;
  /// Zero for a loop that is not there.
  uint64_t counts[max_inner_loops];
  uint64_t strides[max_inner_loops];
  const Piece *table;
  uint64_t table_size;
  /// The OR of every offset, stride and length.
  uint64_t alignment_bits;

  /// Strides may be negative, and the sums then wrap.
  [[nodiscard]] GPUCCL_SHARED uint64_t offset_of(uint64_t position) const {
    if (run_bytes == 0) {
      return position;
    }
    uint64_t index = position / run_bytes;
    uint64_t offset = position - index * run_bytes;
    if (table_size > 0) {
      const Piece *piece = table;
      GPUCCL_ROLLED
      for (uint64_t left = table_size; left > 1; left -= left / 2) {
        piece += piece[left / 2].position <= offset ? left / 2 : 0;
      }
      offset += piece->offset - piece->position;
    }
    GPUCCL_ROLLED
    for (unsigned loop = 0; loop < max_inner_loops && counts[loop] > 0; ++loop) {
      const uint64_t outer = index / counts[loop];
      offset += (index - outer * counts[loop]) * strides[loop];
      index = outer;
    }
    return offset + index * outer_stride;
  }
};

/// A block, from byte `start` on.
struct Scattered {
  char *address;
  uint64_t start;
  Strides strides;

  [[nodiscard]] GPUCCL_SHARED char *at(uint64_t position) const {
    return address + static_cast<int64_t>(strides.offset_of(start + position));
  }
  [[nodiscard]] GPUCCL_SHARED uint64_t alignment_bits() const {
    return reinterpret_cast<uintptr_t>(address) | start | strides.alignment_bits;
  }
};
constexpr unsigned scattered_words = sizeof(Scattered) / sizeof(uint64_t);

template <class Unit>
GPUCCL_SHARED void copy_scattered_units(const Scattered &from, const Scattered &to, Share share) {
  const unsigned step = share.threads * sizeof(Unit);
  GPUCCL_ROLLED
  for (unsigned at = share.thread * sizeof(Unit); at < share.bytes; at += 2 * step) {
    const uint64_t position = share.begin + at;
    const Unit first = *reinterpret_cast<const Unit *>(from.at(position));
    if (at + step < share.bytes) {
      *reinterpret_cast<Unit *>(to.at(position + step)) =
          *reinterpret_cast<const Unit *>(from.at(position + step));
    }
    *reinterpret_cast<Unit *>(to.at(position)) = first;
  }
}

/// In the widest units that no piece cuts through.
GPUCCL_SHARED void copy_scattered(const Scattered &from, const Scattered &to, uint64_t bytes,
                                  Share share) {
  const uint64_t bits = from.alignment_bits() | to.alignment_bits() | bytes;
  share = Cut{0, 0, bytes}.body_of(share);
  if (bits % 16 == 0) {
    copy_scattered_units<RawVector>(from, to, share);
  } else if (bits % 8 == 0) {
    copy_scattered_units<uint64_t>(from, to, share);
  } else if (bits % 4 == 0) {
    copy_scattered_units<uint32_t>(from, to, share);
  } else {
    copy_scattered_units<uint8_t>(from, to, share);
  }
}

} // namespace gpuccl
