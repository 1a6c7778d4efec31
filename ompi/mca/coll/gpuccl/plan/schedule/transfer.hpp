// A collective within a node, as transfers between blocks of the ranks' buffers. It says nothing of
// who carries them out, or of where the bytes are.
#pragma once

#include "kernels/work.hpp"

namespace gpuccl {

/// A node's ranks fit one word of bits, and one transfer's operands fit one launch.
constexpr int max_node_ranks = 64;

/// A buffer of more, which only a neighbourhood can have, leaves a round too little room.
constexpr int max_blocks = 512;

/// One block of the same buffer of consecutive ranks.
struct Blocks {
  int first_rank;
  int ranks;
  int block;
};

/// `fan` and `prefix` are as in a Move. `transpose` takes every block of all ranks. `swap` also
/// sends the target's block to the source, for when sends and receives share memory.
struct Transfer {
  static constexpr int sliced = -1;

  Shape shape;
  Blocks sources;
  Blocks targets;
  size_t bytes;
  /// The rank whose server carries it out, unless every server takes a slice.
  int owner = sliced;
  /// Between neighbours: how many transfers before it have the same two ends.
  int repeat = 0;
};

} // namespace gpuccl
