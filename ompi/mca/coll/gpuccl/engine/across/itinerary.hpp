// How a call crosses nodes. It follows from what MPI makes equal on all ranks, and so needs no
// vote.
#pragma once

#include "engine/across/cluster.hpp"
#include "engine/description.hpp"
#include "engine/node.hpp"

namespace gpuccl {

struct Itinerary {
  /// Nothing if the call must be staged. `needs_order` is as for the stock component.
  static std::optional<Itinerary> of(const Cluster &cluster, const Node &node,
                                     const Collective &collective, const Description &description,
                                     bool needs_order);

  /// Nothing if no algorithm has one that the executor can hold.
  [[nodiscard]] std::optional<Scheduled> schedule(const Cluster &cluster, const Node &node,
                                                  bool in_place) const;

  /// With the blocks' size as they are padded, which makes an even collective of some uneven ones.
  Signature signature;
  /// That even collective, or the call's own.
  gpuccl_kind kind;
  int root;
  /// For the host's executor. Nothing if the blocks go straight to their targets.
  std::optional<Scheduled> on_host{};
  /// The ranks first vote on where their buffers are.
  bool large = false;
};

} // namespace gpuccl
