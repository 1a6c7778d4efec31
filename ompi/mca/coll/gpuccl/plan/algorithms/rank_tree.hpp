// One channel's tree over the ranks: a chain within each node, and between the chains' heads, one
// half of the double binary tree.
#pragma once

#include "plan/algorithms/method.hpp"

namespace gpuccl::planner {

class RankTree {
public:
  struct Edge {
    int parent;
    int child;
    /// Of the ranks at or below the child: how many, and whether the task's root is one.
    int ranks_below;
    bool root_below;
  };

  RankTree(const Task &task, int channel);

  /// Every rank's, with topo::none at the top.
  [[nodiscard]] std::vector<int> parents() const;
  /// Those with an end on the node, without a look at the other nodes' ranks.
  [[nodiscard]] std::vector<Edge> edges_at(int node) const;

private:
  [[nodiscard]] int head(int node) const;
  [[nodiscard]] Edge edge_above(int node, int parent_node) const;

  const Task &task_;
  const topo::Channel &chain_;
  int half_;
};

} // namespace gpuccl::planner
