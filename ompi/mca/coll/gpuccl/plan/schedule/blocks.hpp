// The blocks of one rank's buffer, in a form that other ranks can read.
#pragma once

#include "kernels/fused/strides.hpp"

#include <array>

namespace gpuccl {

struct BlockEntry {
  static constexpr int32_t contiguous = -1;

  /// From the buffer's first address.
  int64_t offset;
  uint64_t bytes;
  /// Bytes of the blocks before it. Exact only while the buffer is small enough to go with a vote.
  uint32_t packed_offset;
  /// An index into the rank's Strides.
  int32_t layout;
  /// For neighbours: the rank at the other end, or -1, and which of the edges to it this is.
  int32_t peer;
  uint32_t edge;
};

/// Without a table, the blocks are equal and follow each other.
struct BufferShape {
  int blocks = 0;
  size_t block_bytes = 0;
  const BlockEntry *table = nullptr;
  const Strides *layouts = nullptr;

  [[nodiscard]] size_t bytes_of(int block) const {
    return table != nullptr ? table[block].bytes : block_bytes;
  }
};

enum Side : uint8_t { send_side, recv_side };

using RankShape = std::array<BufferShape, 2>;

} // namespace gpuccl
