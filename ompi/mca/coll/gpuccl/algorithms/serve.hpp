// Turns transfers into one rank's moves.
#pragma once

#include "algorithms/servers.hpp"
#include "schedule/batch_writer.hpp"

namespace gpuccl {

/// Where this process reaches the current round's bytes of each block of one buffer.
struct View {
  char *first;
  ptrdiff_t stride;

  [[nodiscard]] char *block(int index) const { return first + index * stride; }
};

/// A round covers the same range of every block.
struct Round {
  std::span<const View> send;
  std::span<const View> recv;
  size_t offset;
  size_t bytes;

  [[nodiscard]] size_t bytes_of(size_t block_bytes) const {
    return smaller(bytes, block_bytes - smaller(offset, block_bytes));
  }
};

/// The moves of the server that is `rank`.
void serve(std::span<const Transfer> transfers, const Servers &servers, int rank,
           const Round &round, BatchWriter &writer);

/// The moves that make `rank`'s result, from copies of everyone's input.
void deliver(std::span<const Transfer> transfers, int rank, const Round &round,
             BatchWriter &writer);

} // namespace gpuccl
