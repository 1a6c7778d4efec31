// A large Allreduce across nodes. The first ranks of each node own one rail each: they reduce their
// node's share of it, take that round a ring of all nodes, and hand the result to their node. The
// three stages have lanes of their own, so each works on another slice.
#include "plan/algorithms/method.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>

namespace gpuccl::planner {
namespace {

int lanes_of_channel(int places) { return 2 * (places - 1) + 1; }

/// One rank's lanes of one channel. Within the node, a lane of distance d sends to the rank d
/// places on, and hears from the one d places back.
class Rails {
public:
  Rails(const Task &task, Schedule &part, LaneWriter &writer, int channel)
      : placement_(task.placement), part_(part), writer_(writer), channel_(channel),
        node_(placement_.seat(part.rank).node), nodes_(placement_.nodes()),
        mates_(placement_.on_node(node_)), places_(static_cast<int>(mates_.size())),
        place_(placement_.local_index(part.rank)), rails_(placement_.fewest_on_a_node()) {}

  void write() {
    // Stretches go in the order in which the ring first needs them, and then gives them back.
    for (int step = 0; step < nodes_; ++step) {
      scatter(stretch(step));
    }
    if (place_ < rails_) {
      go_round();
    }
    for (int step = nodes_ - 1; step < 2 * nodes_ - 1; ++step) {
      gather(stretch(step));
    }
  }

private:
  [[nodiscard]] int stretch(int step) const { return (node_ + 2 * nodes_ - step) % nodes_; }
  [[nodiscard]] ChunkIndex chunk(Area area, int rail, int stretch) const {
    return chunk_of(part_.shape, area, 0, (channel_ * rails_ + rail) * nodes_ + stretch);
  }
  /// The ring's lane comes first, and has one number on all nodes.
  [[nodiscard]] int lane(int index) const { return index * channels() + channel_; }
  [[nodiscard]] int channels() const { return part_.shape.block_chunks / rails_ / nodes_; }
  [[nodiscard]] int away(int distance) const { return (place_ + places_ + distance) % places_; }

  void add(int index, int to, int from, const Step &step) {
    Lane &ends = part_.lanes[lane(index)];
    ends.channel = channel_;
    ends.to = step.sends ? LaneAddress{to, lane(index)} : ends.to;
    ends.from = step.receives ? LaneAddress{from, lane(index)} : ends.from;
    writer_.add(lane(index), step);
  }
  void add_local(int index, int distance, const Step &step) {
    add(index, mates_[away(distance)], mates_[away(-distance)], step);
  }

  void scatter(int stretch) {
    for (int distance = 1; distance < places_; ++distance) {
      if (away(distance) < rails_) {
        add_local(distance, distance,
                  Action().read(chunk(Area::input, away(distance), stretch)).send());
      }
      if (place_ < rails_) {
        add_local(distance, distance,
                  Action()
                      .receive()
                      .read(chunk(distance == 1 ? Area::input : Area::output, place_, stretch))
                      .write(chunk(Area::output, place_, stretch)));
      }
    }
  }

  void go_round() {
    const int next = placement_.on_node((node_ + 1) % nodes_)[place_];
    const int previous = placement_.on_node((node_ + nodes_ - 1) % nodes_)[place_];
    const Area own = places_ > 1 ? Area::output : Area::input;
    for (int step = 0; step < 2 * nodes_ - 1; ++step) {
      add(0, next, previous,
          Action()
              .receive(step > 0)
              .read(chunk(own, place_, stretch(step)), step < nodes_)
              .write(chunk(Area::output, place_, stretch(step)), step >= nodes_ - 1)
              .send(step < 2 * nodes_ - 2));
    }
  }

  void gather(int stretch) {
    for (int distance = 1; distance < places_; ++distance) {
      const int index = places_ - 1 + distance;
      if (place_ < rails_) {
        add_local(index, distance, Action().read(chunk(Area::output, place_, stretch)).send());
      }
      if (away(-distance) < rails_) {
        add_local(index, distance,
                  Action().receive().write(chunk(Area::output, away(-distance), stretch)));
      }
    }
  }

  const Placement &placement_;
  Schedule &part_;
  LaneWriter &writer_;
  int channel_;
  int node_;
  int nodes_;
  std::span<const int> mates_;
  int places_;
  int place_;
  int rails_;
};

void write(const Task &task, Schedule &part) {
  const Placement &placement = task.placement;
  const size_t places = placement.on_node(placement.seat(part.rank).node).size();
  part.shape.block_chunks = task.channels * placement.fewest_on_a_node() * placement.nodes();
  part.shape.most_lanes = task.channels * lanes_of_channel(placement.most_on_a_node());
  part.lanes.resize(task.channels * lanes_of_channel(static_cast<int>(places)));
  LaneWriter writer(part);
  for (int channel = 0; channel < task.channels; ++channel) {
    Rails(task, part, writer, channel).write();
  }
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  const int nodes = placement.nodes();
  const bool alone = placement.most_on_a_node() == 1;
  Effort effort;
  effort.lanes = task.channels * lanes_of_channel(placement.most_on_a_node());
  effort.network_hops = 2 * (nodes - 1);
  effort.hops = effort.network_hops + (alone ? 0 : 2);
  effort.steps = 2 * nodes - int{alone};
  effort.step_blocks = 1.0 / task.channels / placement.fewest_on_a_node() / nodes;
  effort.network_messages = task.channels * effort.network_hops;
  return effort;
}

bool can_do(const Task &task) {
  const Effort bounds = effort(task);
  return task.kind == gpuccl_allreduce && task.placement.nodes() > 1 &&
         static_cast<size_t>(bounds.steps) * bounds.lanes <= most_steps &&
         static_cast<size_t>(bounds.lanes) <= LaneWriter::most_awaited_lanes;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const std::span<const int> mates = task.placement.on_node(traffic.node());
  const int rails = task.placement.fewest_on_a_node();
  const double round_trip = 2.0 * (task.placement.nodes() - 1) / task.placement.nodes() / rails;
  for (const int owner : mates.first(rails)) {
    for (const int mate : mates) {
      traffic.add(mate, owner, 1.0 / rails);
      traffic.add(owner, mate, 1.0 / rails);
    }
    traffic.add(owner, Traffic::elsewhere, round_trip);
    traffic.add(Traffic::elsewhere, owner, round_trip);
  }
}

} // namespace

const Method rails_method{"rails", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
