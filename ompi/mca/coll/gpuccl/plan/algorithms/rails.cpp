// A large Allreduce, Allgather or Reduce_scatter across nodes. Each rail is a ring of the nodes.
//
//     Allreduce        reduce to the owners -> twice round the ring -> hand out in the node
//     Reduce_scatter   reduce to the owners -> once round the ring
//     Allgather                                once round the ring  -> hand out in the node
//
// The stages have lanes of their own, so each works on another slice. An Allreduce cuts its buffer
// into a stretch for each rail and node. The others put each rank's block on the rail of its place.
// On a node with more ranks than there are rails, those beyond them form further layers.
#include "kernels/portability.hpp"
#include "plan/algorithms/rail_lanes.hpp"

namespace gpuccl::planner {
namespace {

using topo::none;

int lanes_of_channel(gpuccl_kind kind, int places) {
  return (kind == gpuccl_allreduce ? 2 : 1) * (places - 1) + 1;
}

int layers_of(const Placement &placement) {
  return divide_up(placement.most_on_a_node(), placement.fewest_on_a_node());
}

class Rails : RailLanes {
public:
  using RailLanes::RailLanes;

  void write_allreduce() {
    // Stretches go in the order in which the ring first needs them, and then gives them back.
    const auto stretch = [&](int step) {
      return [this, step](int rail) {
        return rail < rails_ ? ((channel_ * rails_ + rail) * nodes_ + behind(step)) * pieces_
                             : none;
      };
    };
    const auto own = [&](Area area, int step) { return chunk(area, stretch(step)(place_)); };
    for (int step = 0; step < nodes_; ++step) {
      reduce_in_node(stretch(step), own(Area::output, step), none);
    }
    for (int step = 0; place_ < rails_ && step < 2 * nodes_ - 1; ++step) {
      add_to_ring(Action(pieces_)
                      .receive(step > 0)
                      .read(own(places_ > 1 ? Area::output : Area::input, step), step < nodes_)
                      .write(own(Area::output, step), step >= nodes_ - 1)
                      .send(step < 2 * nodes_ - 2));
    }
    for (int step = nodes_ - 1; step < 2 * nodes_ - 1; ++step) {
      hand_out(places_ - 1, own(Area::output, step), stretch(step));
    }
  }

  void write_allgather() {
    const ChunkIndex input = chunk(Area::input, first_of(0));
    hand_out(0, input, [&](int place) { return first_of(mates_[place]); });
    add_to_ring(Action(pieces_)
                    .read(input)
                    .write(chunk(Area::output, first_of(part_.rank)))
                    .send(place_ < rails_));
    for (int layer = 0; layer < layers_; ++layer) {
      for (int step = layer == 0 ? 1 : 0; step < nodes_; ++step) {
        const auto carried = blocks_of(behind(step), layer);
        const ChunkIndex block = chunk(Area::output, carried(place_));
        if (carried(place_) != none) {
          add_to_ring(Action(pieces_)
                          .receive(step > 0)
                          .read(block, step == 0)
                          .write(block, step > 0)
                          .send(step < nodes_ - 1));
        }
        if (step > 0) {
          hand_out(0, block, carried);
        }
      }
    }
  }

  // In place the result overwrites an operand, so it comes last. A rank without a rail adds its own
  // operand at the end, since an average is divided by the rank that keeps it.
  void write_reduce_scatter() {
    const ChunkIndex result = chunk(Area::output, first_of(0));
    const auto sum_of = [&](int layer) { return chunk(Area::scratch, first_of(layer)); };
    for (int layer = layers_; layer-- > 0;) {
      for (int step = 1; step <= nodes_; ++step) {
        const bool is_last = step == nodes_;
        const auto carried = blocks_of(behind(step), layer);
        const ChunkIndex held =
            reduce_in_node(carried, sum_of(layer), is_last ? layer * rails_ : none);
        if (carried(place_) != none) {
          add_to_ring(Action(pieces_)
                          .receive(step > 1)
                          .read(held)
                          .write(layer > 0 ? sum_of(layer) : result, is_last)
                          .send(!is_last));
        }
      }
    }
    for (int piece = 0; piece < pieces_; ++piece) {
      for (int layer = 1; layer < layers_; ++layer) {
        if (blocks_of(node_, layer)(place_) != none) {
          add_in_node(0, layer * rails_, Action().read(after(sum_of(layer), piece)).send());
        }
      }
      if (place_ >= rails_) {
        add_in_node(0, place_ - place_ % rails_,
                    Action()
                        .receive()
                        .read(chunk(Area::input, first_of(part_.rank) + piece))
                        .write(after(result, piece)));
      }
    }
  }

private:
  [[nodiscard]] int first_of(int block) const { return (block * channels_ + channel_) * pieces_; }
  [[nodiscard]] int behind(int steps) const { return (node_ + 2 * nodes_ - steps) % nodes_; }

  [[nodiscard]] Share blocks_of(int node, int layer) const {
    return [this, ranks = placement_.on_node(node), first = layer * rails_](int rail) {
      return rail < rails_ && first + rail < std::ssize(ranks) ? first_of(ranks[first + rail])
                                                               : none;
    };
  }

  void add_to_ring(const Step &step) {
    const int rail = place_ % rails_;
    add(channel_, {placement_.on_node(behind(-1))[rail], channel_},
        {placement_.on_node(behind(1))[rail], channel_}, step);
  }

  int layers_ = layers_of(placement_);
};

/// Of one block.
int stretches_of(const Task &task) {
  return task.kind == gpuccl_allreduce ? task.placement.fewest_on_a_node() * task.placement.nodes()
                                       : 1;
}

void write(const Task &task, Schedule &part) {
  const Placement &placement = task.placement;
  const auto places = static_cast<int>(placement.on_node(placement.seat(part.rank).node).size());
  part.shape.block_chunks = task.channels * stretches_of(task) * part.shape.most_count;
  part.lanes.resize(size_t{1} * task.channels * lanes_of_channel(task.kind, places));
  LaneWriter writer(part);
  for (int channel = 0; channel < task.channels; ++channel) {
    Rails rails(task, part, writer, channel);
    task.kind == gpuccl_allreduce   ? rails.write_allreduce()
    : task.kind == gpuccl_allgather ? rails.write_allgather()
                                    : rails.write_reduce_scatter();
  }
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  const int nodes = placement.nodes();
  const bool alone = placement.most_on_a_node() == 1;
  const bool is_allreduce = task.kind == gpuccl_allreduce;
  const int laps = is_allreduce ? 2 : layers_of(placement);
  const int hand_overs = !is_allreduce && laps > 1 ? 1 : 0;
  Effort effort;
  effort.lanes = task.channels * lanes_of_channel(task.kind, placement.most_on_a_node());
  const int pieces = pieces_for(placement, effort.lanes);
  effort.network_hops = effort.waits = laps * (nodes - 1);
  effort.hops = alone ? effort.network_hops : pieces * (laps * nodes + hand_overs);
  effort.steps = is_allreduce ? 2 * nodes - int{alone} : (alone ? 1 : 2) * laps * nodes;
  effort.step_blocks = 1.0 / task.channels / stretches_of(task);
  effort.network_messages = task.channels * effort.network_hops;
  effort.count = pieces;
  effort.linked_count = 1;
  effort.network_lanes = task.channels;
  effort.scratch_chunks =
      task.kind == gpuccl_reduce_scatter_block && !alone ? laps * task.channels * pieces : 0;
  return effort;
}

bool can_do(const Task &task) {
  const Effort bounds = effort(task);
  return (task.kind == gpuccl_allreduce || task.kind == gpuccl_allgather ||
          task.kind == gpuccl_reduce_scatter_block) &&
         task.placement.nodes() > 1 &&
         size_t{bounds.count} * bounds.steps * bounds.lanes <= most_steps &&
         static_cast<size_t>(bounds.lanes) <= LaneWriter::most_awaited_lanes;
}

void add_allreduce_traffic(const Placement &placement, Traffic &traffic) {
  const std::span<const int> mates = placement.on_node(traffic.node());
  const int rails = placement.fewest_on_a_node();
  const double round_trip = 2.0 * (placement.nodes() - 1) / placement.nodes() / rails;
  add_node_traffic(placement, traffic, true);
  add_node_traffic(placement, traffic, false);
  for (const int owner : mates.first(rails)) {
    traffic.add(owner, Traffic::elsewhere, round_trip);
    traffic.add(Traffic::elsewhere, owner, round_trip);
  }
}

void add_traffic(const Task &task, Traffic &traffic) {
  const Placement &placement = task.placement;
  if (task.kind == gpuccl_allreduce) {
    return add_allreduce_traffic(placement, traffic);
  }
  const int here = traffic.node();
  const int nodes = placement.nodes();
  const int rails = placement.fewest_on_a_node();
  const bool gathers = task.kind == gpuccl_allgather;
  const std::span<const int> mates = placement.on_node(here);
  for (int rail = 0; rail < rails; ++rail) {
    const auto blocks_of = [&](int node) {
      return divide_up(static_cast<int>(placement.on_node(node % nodes).size()) - rail, rails);
    };
    int all = blocks_of(0) * nodes;
    for (int node = 1; rails < placement.most_on_a_node() && node < nodes; ++node) {
      all += blocks_of(node) - blocks_of(0);
    }
    const int owner = mates[rail];
    traffic.add(owner, Traffic::elsewhere, all - blocks_of(gathers ? here + 1 : here));
    traffic.add(Traffic::elsewhere, owner, all - blocks_of(gathers ? here : here + nodes - 1));
    for (int place = 0; place < std::ssize(mates); ++place) {
      const int is_served = place % rails == rail ? 1 : 0;
      traffic.add(owner, mates[place], gathers ? all - blocks_of(here) : is_served);
      traffic.add(mates[place], owner, gathers ? 0 : all - is_served);
    }
  }
  for (const int from : gathers ? mates : std::span<const int>()) {
    for (const int to : mates) {
      traffic.add(from, to, 1);
    }
  }
}

} // namespace

const Method rails_method{"rails", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
