#include "plan/peer_blocks.hpp"

#include "plan/algorithms/patterns.hpp"

namespace gpuccl {

std::vector<PeerBlock> peer_blocks_of(const Outline &collective, Side side) {
  const gpuccl_kind kind = collective.call.kind;
  const Buffer &buffer = collective.buffer(side);
  const bool inter = collective.communicator.remote_size > 0;
  const int me = collective.communicator.rank;
  const int ranks = inter ? collective.communicator.remote_size : collective.communicator.size;
  std::vector<PeerBlock> peer_blocks;
  const auto add = [&](int rank, uint32_t edge, int block) {
    const size_t bytes = rank >= 0 && buffer.blocks() > 0 ? buffer.block(block).bytes() : 0;
    if (bytes > 0) {
      peer_blocks.push_back({rank, edge, block, bytes});
    }
  };
  if (goes_to_neighbors(kind)) {
    const Neighbors &neighbors = collective.neighbors;
    const std::vector<int> &peers = side == send_side ? neighbors.targets : neighbors.sources;
    for (int index = 0; index < std::ssize(peers); ++index) {
      add(peers[index], edge_of(neighbors, side, index),
          side == send_side && collective.gathers() ? 0 : index);
    }
    return peer_blocks;
  }
  const bool to_root = kind == gpuccl_gather || kind == gpuccl_gatherv;
  const bool from_root = kind == gpuccl_scatter || kind == gpuccl_scatterv || kind == gpuccl_bcast;
  const bool keeps_own =
      !inter && (collective.in_place || (from_root && collective.recv.blocks() == 0));
  if (side == send_side ? to_root : from_root) {
    if (collective.call.root != me || !keeps_own) {
      add(collective.call.root, 0, 0);
    }
    return peer_blocks;
  }
  const bool one_block = side == send_side && (kind == gpuccl_allgather ||
                                               kind == gpuccl_allgatherv || kind == gpuccl_bcast);
  for (int distance = 1; buffer.blocks() > 0 && distance <= ranks - int{keeps_own}; ++distance) {
    const int rank = (side == send_side ? me + distance : me + ranks - distance) % ranks;
    add(rank, 0, one_block ? 0 : rank);
  }
  return peer_blocks;
}

} // namespace gpuccl
