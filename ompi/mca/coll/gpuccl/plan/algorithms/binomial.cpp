// Bcast and Reduce go along a tree of the nodes. Gather and Scatter go along one of the ranks, in
// which a subtree's blocks lie side by side, so that one message holds them.
#include "plan/algorithms/binomial.hpp"

#include "kernels/portability.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>

namespace gpuccl::planner::binomial {
namespace {

/// The root leads its node, and the first rank each other one.
class NodeTree {
public:
  struct Edge {
    int rank;
    /// At the parent. A child has its parent on lane 0.
    int lane;
  };

  explicit NodeTree(const Task &task)
      : task_(task), nodes_(task.placement.nodes()), rounds_(rounds_for(nodes_)),
        top_(task.placement.seat(task.root).node) {}

  [[nodiscard]] int lanes() const { return 1 + rounds_ + task_.placement.most_on_a_node(); }
  [[nodiscard]] int leader_of(int node) const {
    return node == top_ ? task_.root : task_.placement.on_node(node)[0];
  }

  /// Not for the root.
  [[nodiscard]] Edge parent_of(int rank) const {
    const int node = task_.placement.seat(rank).node;
    if (rank != leader_of(node)) {
      return {leader_of(node), lane_of_mate(rank)};
    }
    const int round = std::countr_zero(distance_of(node));
    return {leader_of((node + nodes_ - (1 << round)) % nodes_), rounds_ - round};
  }

  /// Those with the most below them come first.
  [[nodiscard]] std::vector<Edge> children_of(int rank) const {
    const int node = task_.placement.seat(rank).node;
    std::vector<Edge> children;
    if (rank != leader_of(node)) {
      return children;
    }
    const unsigned distance = distance_of(node);
    for (int round = std::min(rounds_, std::countr_zero(distance)); round-- > 0;) {
      if (static_cast<int>(distance) + (1 << round) < nodes_) {
        children.push_back({leader_of((node + (1 << round)) % nodes_), rounds_ - round});
      }
    }
    for (const int mate : task_.placement.on_node(node)) {
      if (mate != rank) {
        children.push_back({mate, lane_of_mate(mate)});
      }
    }
    return children;
  }

private:
  [[nodiscard]] unsigned distance_of(int node) const { return (node + nodes_ - top_) % nodes_; }
  [[nodiscard]] int lane_of_mate(int rank) const {
    return 1 + rounds_ + task_.placement.local_index(rank);
  }

  const Task &task_;
  int nodes_;
  int rounds_;
  int top_;
};

void write_whole(const Task &task, Schedule &part) {
  const NodeTree tree(task);
  const bool is_root = part.rank == task.root;
  const bool spreads = task.kind == gpuccl_bcast;
  std::vector<NodeTree::Edge> children = tree.children_of(part.rank);

  part.lanes.resize(children.empty() ? 1 : children.back().lane + 1);
  LaneWriter writer(part);
  const ChunkIndex result{spreads || is_root ? Area::output : Area::scratch, 0};
  ChunkIndex held{Area::input, 0};
  if (!is_root) {
    const NodeTree::Edge parent = tree.parent_of(part.rank);
    (spreads ? part.lanes[0].from : part.lanes[0].to) = {parent.rank, parent.lane};
  }
  if (spreads) {
    writer.add(0, Action().receive(!is_root).read(held, is_root).write(result));
    for (const auto &[child, lane] : children) {
      part.lanes[lane].to = {child, 0};
      writer.add(lane, Action().read(is_root ? held : result).send());
    }
    return;
  }
  std::ranges::reverse(children);
  for (const auto &[child, lane] : children) {
    part.lanes[lane].from = {child, 0};
    writer.add(lane, Action().receive().read(held).write(result));
    held = result;
  }
  if (!is_root) {
    writer.add(0, Action().read(held).send());
  }
}

/// In round k, two neighbouring groups of 2^k ranks join. The root leads its own group, and the
/// first rank each other one.
struct Join {
  int first_lane;
  int parent;
  /// The first rank of the group that joins, and that group's size.
  int child;
  uint32_t blocks;
};

int lanes_for(uint32_t blocks) { return static_cast<int>(divide_up(blocks, most_in_message)); }

/// Those that a rank takes part in, by round. It is the child of the last, unless it is the root.
std::vector<Join> joins_of(const Task &task, int rank) {
  const int ranks = task.placement.ranks();
  std::vector<Join> joins;
  for (int size = 1, lane = 0; size < ranks; lane += lanes_for(size), size *= 2) {
    const int lower = rank - rank % (2 * size);
    const int upper = lower + size;
    if (upper >= ranks) {
      continue;
    }
    const bool holds_root = task.root >= lower && task.root < upper + size;
    const int parent = holds_root ? task.root : lower;
    const int child = parent < upper ? upper : lower;
    joins.push_back({lane, parent, child, static_cast<uint32_t>(std::min(size, ranks - child))});
    if (rank == child) {
      break;
    }
  }
  return joins;
}

void write_blocks(const Task &task, Schedule &part) {
  const bool gathers = task.kind == gpuccl_gather;
  std::vector<Join> joins = joins_of(task, part.rank);
  part.lanes.resize(joins.back().first_lane + lanes_for(joins.back().blocks));
  LaneWriter writer(part);

  // The root holds all blocks in its buffer, a leaf its one, and the others theirs in scratch.
  const ChunkIndex own{gathers ? Area::input : Area::output, 0};
  const auto place_of = [&](uint32_t block) {
    return part.rank == task.root ? ChunkIndex{gathers ? Area::output : Area::input, block}
           : joins.size() == 1    ? own
                                  : ChunkIndex{Area::scratch, block - part.rank};
  };
  if (gathers) {
    writer.add(0, Action().read(own).write(place_of(part.rank)));
  } else {
    std::ranges::reverse(joins);
  }
  for (auto [lane, parent, child, blocks] : joins) {
    const bool sends = (part.rank == child) == gathers;
    const int peer = part.rank == child ? parent : child;
    for (uint32_t done = 0; done < blocks; done += most_in_message, ++lane) {
      (sends ? part.lanes[lane].to : part.lanes[lane].from) = {peer, lane};
      Action action(std::min(most_in_message, blocks - done));
      const ChunkIndex first = place_of(child + done);
      writer.add(lane, sends ? action.read(first).send() : action.receive().write(first));
    }
  }
  if (!gathers) {
    writer.add(0, Action().read(place_of(part.rank)).write(own));
  }
}

} // namespace

void write(const Task &task, Schedule &part) {
  (has_block_for_each_rank(task.kind) ? write_blocks : write_whole)(task, part);
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  Effort effort;
  if (has_block_for_each_rank(task.kind)) {
    const int rounds = rounds_for(placement.ranks());
    const uint32_t largest = 1U << (rounds - 1);
    for (uint32_t size = 1; size <= largest; size *= 2) {
      effort.lanes += lanes_for(size);
    }
    effort.network_messages = effort.lanes;
    effort.hops = effort.network_hops = rounds;
    effort.count = std::min(largest, most_in_message);
    effort.steps = largest > 1 ? 1 : 2; // Lane 0 also copies the rank's own block.
    effort.scratch_chunks = largest;
  } else {
    effort.lanes = NodeTree(task).lanes();
    effort.network_messages = effort.network_hops = rounds_for(placement.nodes() + 1) - 1;
    effort.hops = effort.network_hops + (placement.most_on_a_node() > 1 ? 1 : 0);
    effort.steps = 1;
    effort.scratch_chunks = task.kind == gpuccl_reduce ? 1 : 0;
  }
  effort.step_blocks = effort.count;
  return effort;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const auto add = [&](int parent, int child, uint32_t blocks) {
    const bool spreads = task.kind == gpuccl_bcast || task.kind == gpuccl_scatter;
    spreads ? traffic.add(parent, child, blocks) : traffic.add(child, parent, blocks);
  };
  if (has_block_for_each_rank(task.kind)) {
    for (const int rank : task.placement.on_node(traffic.node())) {
      for (const Join &join : joins_of(task, rank)) {
        // A join within the node is counted at its child.
        if (rank == join.child || task.placement.seat(join.child).node != traffic.node()) {
          add(join.parent, join.child, join.blocks);
        }
      }
    }
    return;
  }
  const NodeTree tree(task);
  const int leader = tree.leader_of(traffic.node());
  if (leader != task.root) {
    add(tree.parent_of(leader).rank, leader, 1);
  }
  for (const NodeTree::Edge &child : tree.children_of(leader)) {
    add(leader, child.rank, 1);
  }
}

} // namespace gpuccl::planner::binomial
