// A large Allreduce or Bcast on many nodes. Each rail is a double binary tree of the nodes, so all
// NICs work at once, and a slice takes logarithmic hops.
//
//     Allreduce   reduce to the owners        -> up the tree and down -> hand out in the node
//     Bcast       the root deals to the owners -> down the tree       -> hand out in the node
//
// Channels take the two trees in turn. No node has two children in both, so a pair of channels
// shares the lanes for a second child. Fewer lanes have longer slots.
#include "kernels/portability.hpp"
#include "plan/algorithms/rail_lanes.hpp"
#include "topo/double_tree.hpp"

#include <bit>

namespace gpuccl::planner {
namespace {

using topo::none;

/// The root's node stands above both trees of the others.
topo::TreeNode place_in_tree(const Task &task, int node, int channel) {
  const int nodes = task.placement.nodes();
  const int top = task.kind == gpuccl_bcast ? task.placement.seat(task.root).node : 0;
  const auto below = [&](int index) { return topo::double_tree(index, nodes - 1, channel % 2); };
  const auto node_of = [&](int index) { return index == none ? none : (top + 1 + index) % nodes; };
  if (node == top) {
    int index = 0;
    while (below(index).parent != none) {
      index = below(index).parent;
    }
    return {none, {node_of(index), none}};
  }
  const auto [parent, children] = below((node + nodes - top - 1) % nodes);
  return {parent == none ? top : node_of(parent), {node_of(children[0]), node_of(children[1])}};
}

/// The root's place, if this is its node in a Bcast.
int source_on(const Task &task, int node) {
  const bool has_it = task.kind == gpuccl_bcast && task.placement.seat(task.root).node == node;
  return has_it ? task.placement.local_index(task.root) : none;
}

int lanes_each_way(const Task &task) { return task.channels + divide_up(task.channels, 2); }

class RailTree : RailLanes {
public:
  RailTree(const Task &task, Schedule &part, LaneWriter &writer, int channel)
      : RailLanes(task, part, writer, channel), task_(task) {}

  void write() {
    const int source = source_on(task_, node_);
    if (task_.kind == gpuccl_allreduce) {
      const ChunkIndex held = reduce_in_node(share_, own_, none);
      if (place_ < rails_) {
        rise(held);
      }
    } else if (source != none) {
      deal(source);
    }
    if (place_ < rails_) {
      fall();
    }
    hand_out(places_ - 1, own_, share_, source);
  }

private:
  enum class Way : uint8_t { falling, rising };

  /// Lane 0 of a way also has the parent at its other end.
  [[nodiscard]] int lane(Way way, int child) const {
    return (way == Way::rising ? lanes_each_way(task_) : 0) +
           (child == 0 ? channel_ : channels_ + channel_ / 2);
  }
  [[nodiscard]] LaneAddress child(Way way, int index) const {
    const int node = tree_.children.at(index);
    return node == none ? LaneAddress{}
                        : LaneAddress{placement_.on_node(node)[place_], lane(way, 0)};
  }
  [[nodiscard]] LaneAddress parent(Way way) const {
    if (tree_.parent == none) {
      return {};
    }
    const bool is_first = place_in_tree(task_, tree_.parent, channel_).children[0] == node_;
    return {placement_.on_node(tree_.parent)[place_], lane(way, is_first ? 0 : 1)};
  }

  void deal(int source) {
    for (int rail = 0; rail < rails_; ++rail) {
      const int distance = (rail + places_ - source) % places_;
      const ChunkIndex input = chunk(Area::input, share_(rail));
      const ChunkIndex output = chunk(Area::output, share_(rail));
      if (place_ == source && rail == source) {
        add(lane(Way::falling, 0), {}, {}, Action(pieces_).read(input).write(output));
      }
      for (int piece = 0; distance > 0 && piece < pieces_; ++piece) {
        if (place_ == source || place_ == rail) {
          add_in_node(0, distance,
                      Action()
                          .receive(place_ == rail)
                          .read(after(input, piece), place_ == source)
                          .write(after(output, piece))
                          .send(place_ == source));
        }
      }
    }
  }

  void rise(ChunkIndex held) {
    if (tree_.children[1] != none) {
      add(lane(Way::rising, 1), {}, child(Way::rising, 1),
          Action(pieces_).receive().read(held).write(own_));
      held = own_;
    }
    add(lane(Way::rising, 0), parent(Way::rising), child(Way::rising, 0),
        Action(pieces_)
            .receive(tree_.children[0] != none)
            .read(held)
            .write(own_, tree_.parent == none)
            .send(tree_.parent != none));
  }

  void fall() {
    add(lane(Way::falling, 0), child(Way::falling, 0), parent(Way::falling),
        Action(pieces_)
            .receive(tree_.parent != none)
            .read(own_, tree_.parent == none)
            .write(own_, tree_.parent != none)
            .send(tree_.children[0] != none));
    if (tree_.children[1] != none) {
      add(lane(Way::falling, 1), child(Way::falling, 1), {}, Action(pieces_).read(own_).send());
    }
  }

  const Task &task_;
  const topo::TreeNode tree_ = place_in_tree(task_, node_, channel_);
  const Share share_ = [this](int rail) {
    return rail < rails_ ? (channel_ * rails_ + rail) * pieces_ : none;
  };
  const ChunkIndex own_ = chunk(Area::output, share_(place_));
};

int lanes_of(const Task &task, int places) {
  return (task.kind == gpuccl_allreduce ? 2 : 1) * lanes_each_way(task) +
         2 * (places - 1) * task.channels;
}

void write(const Task &task, Schedule &part) {
  const Placement &placement = task.placement;
  const auto places = static_cast<int>(placement.on_node(placement.seat(part.rank).node).size());
  part.shape.block_chunks = task.channels * placement.fewest_on_a_node() * part.shape.most_count;
  part.lanes.resize(lanes_of(task, places));
  LaneWriter writer(part);
  for (int channel = 0; channel < task.channels; ++channel) {
    RailTree(task, part, writer, channel).write();
  }
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  const bool alone = placement.most_on_a_node() == 1;
  const int ways = task.kind == gpuccl_allreduce ? 2 : 1;
  Effort effort;
  effort.lanes = lanes_of(task, placement.most_on_a_node());
  const int pieces = pieces_for(placement, effort.lanes);
  effort.network_hops = ways * std::bit_width(static_cast<unsigned>(placement.nodes() - 1));
  effort.hops = effort.network_hops + (alone ? 0 : 2 * pieces);
  effort.steps = 2; // Within the node. The root of a Bcast may also copy its own share.
  effort.step_blocks = 1.0 / task.channels / placement.fewest_on_a_node();
  effort.network_messages = ways * task.channels + task.channels % 2;
  effort.count = pieces;
  effort.linked_count = 1;
  effort.network_lanes = lanes_of(task, 1);
  return effort;
}

bool can_do(const Task &task) {
  // On fewer nodes, an Allreduce round a ring has no more hops, and shares the sums out evenly.
  const int nodes = task.placement.nodes();
  return ((task.kind == gpuccl_allreduce && nodes > 3) ||
          (task.kind == gpuccl_bcast && nodes > 1)) &&
         static_cast<size_t>(effort(task).lanes) <= LaneWriter::most_awaited_lanes;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const Placement &placement = task.placement;
  const bool rises = task.kind == gpuccl_allreduce;
  if (rises) {
    add_node_traffic(placement, traffic, true);
  }
  add_node_traffic(placement, traffic, false, source_on(task, traffic.node()));

  const int rails = placement.fewest_on_a_node();
  const double share = 1.0 / task.channels / rails;
  for (int channel = 0; channel < task.channels; ++channel) {
    const auto [parent, children] = place_in_tree(task, traffic.node(), channel);
    const int above = parent != none ? 1 : 0;
    const int below = int{children[0] != none} + int{children[1] != none};
    for (const int owner : placement.on_node(traffic.node()).first(rails)) {
      traffic.add(owner, Traffic::elsewhere, share * (below + (rises ? above : 0)));
      traffic.add(Traffic::elsewhere, owner, share * (above + (rises ? below : 0)));
    }
  }
}

} // namespace

const Method rail_tree_method{"rail_tree", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
