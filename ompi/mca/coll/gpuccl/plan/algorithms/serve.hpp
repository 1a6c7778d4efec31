// Turns transfers into one rank's moves.
#pragma once

#include "plan/algorithms/servers.hpp"
#include "plan/schedule/batch_writer.hpp"
#include "plan/schedule/blocks.hpp"

namespace gpuccl {

/// Where this process reaches the current round's bytes of each block of one buffer.
struct View {
  enum class Order : uint8_t {
    /// There is no such buffer, and what is bound for it goes nowhere.
    absent,
    /// Block b is at b times `stride`.
    even,
    /// Where the table says that the program has it.
    tabled,
    /// The table's blocks, one after another.
    packed,
  };

  Order order;
  char *first;
  size_t stride;
  /// Bytes of each block that earlier rounds took.
  size_t start;
  const BufferShape *shape;

  static View in_place(char *first, const BufferShape &shape, size_t start);
  [[nodiscard]] Spot spot(int block, size_t offset = 0) const;
};

/// A round covers the same range of every block.
struct PipelineRound {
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
           const PipelineRound &round, BatchWriter &writer);

/// The moves that make `rank`'s result, from copies of everyone's input.
void deliver(std::span<const Transfer> transfers, int rank, const PipelineRound &round,
             BatchWriter &writer);

} // namespace gpuccl
