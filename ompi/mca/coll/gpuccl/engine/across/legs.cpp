#include "engine/across/legs.hpp"

#include "algorithms/patterns.hpp"

namespace gpuccl {

bool has_legs(gpuccl_kind kind) { return !reduces(kind) && kind != gpuccl_bcast; }

std::vector<Leg> legs_of(const Collective &collective, const Description &description, Side side) {
  const gpuccl_kind kind = collective.call.kind;
  const BufferShape shape = description.shape(side);
  const int me = collective.communicator.rank;
  const int ranks = collective.communicator.size;
  std::vector<Leg> legs;
  const auto add = [&](int rank, uint32_t edge, int block) {
    if (rank >= 0 && shape.blocks > 0 && shape.bytes_of(block) > 0) {
      legs.push_back({rank, edge, block, shape.bytes_of(block)});
    }
  };
  if (goes_to_neighbors(kind)) {
    const Neighbors &neighbors = collective.neighbors;
    const std::vector<int> &peers = side == send_side ? neighbors.targets : neighbors.sources;
    for (int index = 0; index < std::ssize(peers); ++index) {
      add(peers[index], edge_of(neighbors, side, index),
          side == send_side && collective.gathers() ? 0 : index);
    }
    return legs;
  }
  const bool to_root = kind == gpuccl_gather || kind == gpuccl_gatherv;
  const bool from_root = kind == gpuccl_scatter || kind == gpuccl_scatterv;
  const bool keeps_own = collective.in_place || (from_root && collective.recv.blocks() == 0);
  if (side == send_side ? to_root : from_root) {
    if (collective.call.root != me || !keeps_own) {
      add(collective.call.root, 0, 0);
    }
    return legs;
  }
  const bool one_block =
      side == send_side && (kind == gpuccl_allgather || kind == gpuccl_allgatherv);
  for (int distance = 1; shape.blocks > 0 && distance <= ranks - int{keeps_own}; ++distance) {
    const int rank = (side == send_side ? me + distance : me + ranks - distance) % ranks;
    add(rank, 0, one_block ? 0 : rank);
  }
  return legs;
}

} // namespace gpuccl
