// What one rank sends and receives in a collective that only copies, if every block goes straight
// to its target.
#pragma once

#include "core/description.hpp"

namespace gpuccl {

struct PeerBlock {
  int rank;
  /// Among those between the same two ranks.
  uint32_t edge;
  int block;
  size_t bytes;
};

/// Without empty ones, and without any that in place would copy a block onto itself. Ranks begin at
/// different peers, so that no link gets everything at once.
std::vector<PeerBlock> peer_blocks_of(const Outline &collective, Side side);

} // namespace gpuccl
