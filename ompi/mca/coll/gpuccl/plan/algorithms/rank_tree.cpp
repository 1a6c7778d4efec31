#include "plan/algorithms/rank_tree.hpp"

#include "plan/schedule/buffers.hpp"
#include "topo/double_tree.hpp"

namespace gpuccl::planner {

// Neighbouring channels take different halves, and so does a chain each time that it repeats.
RankTree::RankTree(const Task &task, int channel)
    : task_(task), chain_(task.plan.trees[channel % task.plan.trees.size()]),
      half_((channel % task.plan.trees.size() + channel / task.plan.trees.size()) % 2) {}

std::vector<int> RankTree::parents() const {
  const Placement &placement = task_.placement;
  const std::vector<int> order = placement.along(chain_.gpus, 0, placement.nodes());
  std::vector<int> parents(order.size(), topo::none);
  for (size_t index = 1; index < order.size(); ++index) {
    parents[order[index]] = order[index - 1];
  }
  for (int node = 0; node < placement.nodes(); ++node) {
    const int above = topo::double_tree(node, placement.nodes(), half_).parent;
    parents[order[placement.ranks_before(node)]] =
        above == topo::none ? topo::none : order[placement.ranks_before(above)];
  }
  return parents;
}

int RankTree::head(int node) const { return task_.placement.along(chain_.gpus, node).front(); }

RankTree::Edge RankTree::edge_above(int node, int parent_node) const {
  const Placement &placement = task_.placement;
  const int nodes = placement.nodes();
  // A subtree is a range of nodes, which may wrap round.
  const auto outermost = [&](int side) {
    int at = node;
    for (int next = at; next != topo::none;
         next = topo::double_tree(at, nodes, half_).children.at(side)) {
      at = next;
    }
    return at;
  };
  const int first = outermost(0);
  const int last = outermost(1);
  const int ranks = placement.ranks_before(last + 1) - placement.ranks_before(first) +
                    (last < first ? placement.ranks() : 0);
  const int root_node = has_root(task_.kind) ? placement.seat(task_.root).node : 0;
  return {head(parent_node), head(node), ranks,
          (root_node - first + nodes) % nodes <= (last - first + nodes) % nodes};
}

std::vector<RankTree::Edge> RankTree::edges_at(int node) const {
  std::vector<Edge> edges;
  const std::vector<int> order = task_.placement.along(chain_.gpus, node);
  bool root_below = false;
  for (size_t index = order.size() - 1; index > 0; --index) {
    root_below = root_below || order[index] == task_.root;
    edges.push_back(
        {order[index - 1], order[index], static_cast<int>(order.size() - index), root_below});
  }
  const topo::TreeNode place = topo::double_tree(node, task_.placement.nodes(), half_);
  if (place.parent != topo::none) {
    edges.push_back(edge_above(node, place.parent));
  }
  for (const int child : place.children) {
    if (child != topo::none) {
      edges.push_back(edge_above(child, node));
    }
  }
  return edges;
}

} // namespace gpuccl::planner
