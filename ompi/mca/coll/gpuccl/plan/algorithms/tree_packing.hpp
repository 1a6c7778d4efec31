// Routes for the parts of a collective's blocks within a node, chosen together so that the busiest
// link carries as little as it can.
#pragma once

#include "plan/algorithms/method.hpp"

#include <memory>

namespace gpuccl::planner {

/// One part of one block goes from the root to the other ranks of its tree, or is reduced on the
/// opposite way. A part for one rank takes a tree with no branches.
struct PackedTree {
  struct Edge {
    int parent;
    int child;
  };

  int root;
  /// The one rank that wants it, or topo::none for all.
  int target;
  int part;
  /// Each parent is the root or an earlier child.
  std::vector<Edge> edges{};
};

/// Whether data goes towards the roots, and whether it goes away from them.
inline bool rises(gpuccl_kind kind) {
  return kind == gpuccl_allreduce || kind == gpuccl_reduce || kind == gpuccl_reduce_scatter_block;
}
inline bool falls(gpuccl_kind kind) { return kind == gpuccl_allreduce || !rises(kind); }

/// By root, target and part.
std::shared_ptr<const std::vector<PackedTree>> pack_trees(const Task &task, int parts);

/// The worst class of path that is worth taking. PCIe is not where xGMI or NVLink join all GPUs: it
/// would add a few percent, and its rate is the least sure.
topo::PathClass worst_useful_path(const topo::Plan &plan);

} // namespace gpuccl::planner
