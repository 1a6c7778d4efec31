// Allreduce goes up each channel's tree and down again. The others flow towards one rank or away
// from it: the root, or each block's owner in turn.
//
// A rank has a rising lane for each child, the last of which sends to the parent, and a falling
// lane for each, the first of which receives from the parent. So a chain needs no dependencies to
// pass data on, and one slice can rise while the one before it falls.
#include "plan/algorithms/rank_tree.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace gpuccl::planner {
namespace {

using topo::none;

/// Where every rank's lanes are, for one channel.
struct TreeLanes {
  TreeLanes(const Task &task, int channel, const std::vector<int> &first_lanes)
      : kind(task.kind), parents(RankTree(task, channel).parents()), children(parents.size()),
        first_lanes(first_lanes) {
    if (has_root(kind)) {
      for (int rank = task.root, above = none; rank != none;) {
        above = std::exchange(rank, std::exchange(parents[rank], above));
      }
    }
    for (const int parent : parents) {
      if (parent != none) {
        ++children[parent];
      }
    }
  }

  [[nodiscard]] int width(int rank) const { return std::max(children[rank], 1); }
  [[nodiscard]] int rising(int rank, int child) const { return first_lanes[rank] + child; }
  /// At the top of an Allreduce, the last rising lane turns round and is the first falling one.
  [[nodiscard]] int falling(int rank, int child) const {
    const bool turns = kind == gpuccl_allreduce && parents[rank] == none;
    return first_lanes[rank] + (kind == gpuccl_bcast ? 0 : width(rank) - int{turns}) + child;
  }
  [[nodiscard]] int end(int rank) const {
    return kind == gpuccl_reduce ? rising(rank, width(rank)) : falling(rank, width(rank));
  }

  gpuccl_kind kind;
  std::vector<int> parents;
  std::vector<int> children;
  const std::vector<int> &first_lanes;
};

/// The lanes of this rank that hear from a neighbour, and that talk to it.
struct Neighbor {
  int rank;
  int in;
  int out;
};

/// The children, and then any parent.
std::vector<Neighbor> connect(const TreeLanes &tree, int channel, Schedule &part) {
  const int rank = part.rank;
  part.lanes.resize(tree.end(rank), Lane{{}, {}, channel, {}});
  std::vector<Neighbor> neighbors;
  const auto join = [&](Neighbor mine, int their_in, int their_out, bool is_child) {
    if (tree.kind != (is_child ? gpuccl_bcast : gpuccl_reduce)) {
      part.lanes[mine.in].from = {mine.rank, their_out};
    }
    if (tree.kind != (is_child ? gpuccl_reduce : gpuccl_bcast)) {
      part.lanes[mine.out].to = {mine.rank, their_in};
    }
    neighbors.push_back(mine);
  };
  for (int other = 0; other < part.shape.ranks; ++other) {
    if (tree.parents[other] == rank) {
      const int index = static_cast<int>(neighbors.size());
      join({other, tree.rising(rank, index), tree.falling(rank, index)}, tree.falling(other, 0),
           tree.rising(other, tree.width(other) - 1), true);
    }
  }
  if (const int parent = tree.parents[rank]; parent != none) {
    const int index = std::count(tree.parents.begin(), tree.parents.begin() + rank, parent);
    join({parent, tree.falling(rank, 0), tree.rising(rank, tree.width(rank) - 1)},
         tree.rising(parent, index), tree.falling(parent, index), false);
  }
  return neighbors;
}

class TreeSteps {
public:
  TreeSteps(const TreeLanes &tree, int channel, Schedule &part)
      : tree_(tree), part_(part), channel_(channel), neighbors_(connect(tree, channel, part)),
        writer_(part) {}

  void write() {
    const gpuccl_kind kind = part_.shape.kind;
    if (kind == gpuccl_allreduce) {
      return write_allreduce();
    }
    for (int block = 0; block < (has_root(kind) ? 1 : part_.shape.ranks); ++block) {
      const auto [near, far] = split(has_root(kind) ? part_.shape.root : block);
      if (!combines(kind)) {
        pass(near, near.empty(), chunk(Area::input), chunk(Area::output, block), true, far);
      } else {
        pass(far, true, chunk(Area::input, block),
             near.empty() ? chunk(Area::output) : chunk(Area::scratch, block), near.empty(), near);
      }
    }
  }

private:
  using Neighbors = std::vector<Neighbor>;

  [[nodiscard]] ChunkIndex chunk(Area area, int block = 0) const {
    return chunk_of(part_.shape, area, block, channel_);
  }

  /// The neighbour on the way to `goal`, if that is another rank, and the rest.
  [[nodiscard]] std::pair<Neighbors, Neighbors> split(int goal) const {
    int next = goal;
    while (next != none && next != part_.rank && tree_.parents[next] != part_.rank) {
      next = tree_.parents[next];
    }
    next = next == none ? tree_.parents[part_.rank] : next;
    std::pair<Neighbors, Neighbors> sides;
    for (const Neighbor &neighbor : neighbors_) {
      (neighbor.rank == next ? sides.first : sides.second).push_back(neighbor);
    }
    return sides;
  }

  void write_allreduce() {
    const auto first_above = neighbors_.begin() + tree_.children[part_.rank];
    const Neighbors below(neighbors_.begin(), first_above);
    const Neighbors above(first_above, neighbors_.end());
    pass(below, true, chunk(Area::input), chunk(Area::output), above.empty(),
         above.empty() ? below : above);
    if (!above.empty()) {
      pass(above, false, {}, chunk(Area::output), true, below);
    }
  }

  /// Reduces the senders' messages, and `own` if it counts, and gives that to the receivers.
  /// `store` holds the value between lanes, and in the end if it is `kept`.
  void pass(const Neighbors &senders, bool counts, ChunkIndex own, ChunkIndex store, bool kept,
            const Neighbors &receivers) {
    const int last = !senders.empty()     ? senders.back().in
                     : !receivers.empty() ? receivers.front().out
                                          : tree_.rising(part_.rank, 0);
    for (size_t index = 0; index + 1 < senders.size(); ++index) {
      writer_.add(senders[index].in, Action().receive().read(own).write(store));
      own = store;
    }
    const size_t fused = std::ranges::count(receivers, last, &Neighbor::out);
    writer_.add(last, Action()
                          .receive(!senders.empty())
                          .read(own, counts)
                          .write(store, kept || fused < receivers.size())
                          .send(fused > 0));
    for (const Neighbor &receiver : receivers) {
      if (receiver.out != last) {
        writer_.add(receiver.out, Action().read(senders.empty() ? own : store).send());
      }
    }
  }

  const TreeLanes &tree_;
  Schedule &part_;
  int channel_;
  Neighbors neighbors_;
  LaneWriter writer_;
};

void write(const Task &task, Schedule &part) {
  ScheduleShape &shape = part.shape;
  shape.block_chunks = task.channels;

  std::vector<int> first_lanes(shape.ranks);
  for (int channel = 0; channel < task.channels; ++channel) {
    const TreeLanes tree(task, channel, first_lanes);
    TreeSteps(tree, channel, part).write();
    for (int rank = 0; rank < shape.ranks; ++rank) {
      first_lanes[rank] = tree.end(rank);
    }
  }
  shape.most_lanes = std::ranges::max(first_lanes);
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  const int height = std::bit_width(static_cast<unsigned>(placement.nodes())) - 1;
  const int depth = height + placement.most_on_a_node() - 1;
  const int children =
      std::max(1, std::min(placement.nodes() - 1, 2) + int{placement.most_on_a_node() > 1});
  Effort effort;
  effort.lanes = task.channels * (has_root(task.kind) ? children + 1 : 2 * children);
  const bool turns = height > 0 || (combines(task.kind) && !has_root(task.kind));
  effort.hops = turns ? 2 * depth : depth;
  effort.network_hops = 2 * height;
  effort.steps = most_blocks(task.kind, placement.ranks());
  effort.step_blocks = 1.0 / task.channels;
  effort.network_messages = task.channels * effort.steps * std::min(placement.nodes() - 1, 3);
  // Where branches meet, a rank that keeps no result has nowhere else for the partial one.
  if (combines(task.kind) && task.kind != gpuccl_allreduce && placement.nodes() > 1) {
    effort.scratch_chunks = task.channels * effort.steps;
  }
  return effort;
}

bool can_do(const Task &task) {
  const Effort bounds = effort(task);
  return (task.kind == gpuccl_allreduce || task.kind == gpuccl_reduce ||
          task.kind == gpuccl_reduce_scatter_block || task.kind == gpuccl_bcast ||
          task.kind == gpuccl_allgather) &&
         static_cast<size_t>(bounds.steps) * bounds.lanes <= most_steps;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const int blocks = has_root(task.kind) ? 1 : task.placement.ranks();
  for (int channel = 0; channel < task.channels; ++channel) {
    const RankTree tree(task, channel);
    for (const RankTree::Edge &edge : tree.edges_at(traffic.node())) {
      const int owned_below = has_root(task.kind) ? int{edge.root_below} : edge.ranks_below;
      const bool both_ways = task.kind == gpuccl_allreduce;
      const double rising = both_ways             ? 1
                            : combines(task.kind) ? blocks - owned_below
                                                  : owned_below;
      const double falling = both_ways ? 1 : blocks - rising;
      traffic.add(edge.child, edge.parent, rising / task.channels);
      traffic.add(edge.parent, edge.child, falling / task.channels);
    }
  }
}

} // namespace

const Method tree_method{"tree", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
