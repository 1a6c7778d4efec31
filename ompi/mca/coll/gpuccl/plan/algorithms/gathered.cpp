// A small Alltoall across nodes, with one message for each pair of nodes. A node's ranks take the
// distances to other nodes in turn: each collects its node's blocks for that distance, sends them,
// and hands out what comes the other way.
#include "plan/algorithms/method.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>

namespace gpuccl::planner {
namespace {

int most_turns(const Placement &placement) {
  return (placement.nodes() - 2) / placement.fewest_on_a_node() + 1;
}

/// A rank has one lane of each purpose for each place in its node, and then one for each of its
/// turns. Purposes come in pairs: a lane of the first sends to one of the second.
enum Purpose : uint8_t {
  to_carrier,
  from_sender,
  to_owner,
  from_carrier,
  to_mate,
  from_mate,
  purposes
};

class Gathering {
public:
  Gathering(const Task &task, Schedule &part)
      : placement_(task.placement), part_(part), node_(placement_.seat(part.rank).node),
        mates_(placement_.on_node(node_)), places_(static_cast<int>(mates_.size())),
        place_(placement_.local_index(part.rank)), writer_(part) {
    part.lanes.resize(lane_of_turn(places_, divide(placement_.nodes() - 1, places_)));
  }

  void write() {
    const int nodes = placement_.nodes();
    // All of the input is sent before any output is written, as they may be the same memory.
    for (int distance = 1; distance < nodes; ++distance) {
      collect(distance);
    }
    for (const bool sending : {true, false}) {
      for (int place = 0; place < places_; ++place) {
        const ChunkIndex input = block(Area::input, mates_[place]);
        const ChunkIndex output = block(Area::output, mates_[place]);
        if (place != place_ || sending) {
          add_local(sending ? to_mate : from_mate, place,
                    place == place_ ? Action().read(input).write(output)
                    : sending       ? Action().read(input).send()
                                    : Action().receive().write(output));
        }
      }
    }
    for (int distance = 1; distance < nodes; ++distance) {
      hand_out(distance);
    }
  }

private:
  static int divide(int count, int by) { return (count + by - 1) / by; }
  static int lane_of_turn(int places, int turn) { return purposes * places + turn; }
  static ChunkIndex block(Area area, int index) { return {area, static_cast<uint32_t>(index)}; }
  static ChunkIndex after(ChunkIndex first, int count) { return {first.area, first.index + count}; }

  [[nodiscard]] std::span<const int> node_at(int distance) const {
    return placement_.on_node((node_ + placement_.nodes() + distance) % placement_.nodes());
  }
  ChunkIndex take_scratch(size_t chunks) {
    used_scratch_ += static_cast<int>(chunks);
    return block(Area::scratch, used_scratch_ - static_cast<int>(chunks));
  }

  void add_local(Purpose purpose, int place, const Step &step) {
    add(purposes * place + purpose, {mates_[place], purposes * place_ + (purpose ^ 1)}, step);
  }
  void add_remote(int distance, std::span<const int> ranks, const Step &step) {
    const auto theirs = static_cast<int>(ranks.size());
    add(lane_of_turn(places_, (distance - 1) / places_),
        {ranks[(distance - 1) % theirs], lane_of_turn(theirs, (distance - 1) / theirs)}, step);
  }
  void add(int lane, LaneAddress peer, const Step &step) {
    Lane &ends = part_.lanes[lane];
    ends.to = step.sends ? peer : ends.to;
    ends.from = step.receives ? peer : ends.from;
    writer_.add(lane, step);
  }

  // The bundle for a node has the blocks of each sender in turn.
  void collect(int distance) {
    const std::span<const int> targets = node_at(distance);
    const auto width = static_cast<int>(targets.size());
    const int carrier = (distance - 1) % places_;
    const ChunkIndex bundle = take_scratch(carrier == place_ ? places_ * width : width);
    const ChunkIndex own = after(bundle, carrier == place_ ? place_ * width : 0);
    for (int target = 0; target < width; ++target) {
      add_local(to_carrier, carrier,
                Action().read(block(Area::input, targets[target])).write(after(own, target)));
    }
    if (carrier != place_) {
      return add_local(to_carrier, carrier, Action(width).read(own).send());
    }
    for (int place = 0; place < places_; ++place) {
      if (place != place_) {
        add_local(from_sender, place, Action(width).receive().write(after(bundle, place * width)));
      }
    }
    add_remote(distance, targets, Action(places_ * width).read(bundle).send());
  }

  void hand_out(int distance) {
    const std::span<const int> sources = node_at(-distance);
    const auto height = static_cast<int>(sources.size());
    const int carrier = (distance - 1) % places_;
    const ChunkIndex bundle = take_scratch(carrier == place_ ? height * places_ : height);
    if (carrier != place_) {
      add_local(from_carrier, carrier, Action(height).receive().write(bundle));
    } else {
      add_remote(distance, sources, Action(height * places_).receive().write(bundle));
    }
    for (int place = 0; carrier == place_ && place < places_; ++place) {
      const ChunkIndex column = take_scratch(place != place_ ? height : 0);
      for (int source = 0; place != place_ && source < height; ++source) {
        add_local(
            to_owner, place,
            Action().read(after(bundle, source * places_ + place)).write(after(column, source)));
      }
      if (place != place_) {
        add_local(to_owner, place, Action(height).read(column).send());
      }
    }
    for (int source = 0; source < height; ++source) {
      add_local(from_carrier, carrier,
                Action()
                    .read(after(bundle, carrier == place_ ? source * places_ + place_ : source))
                    .write(block(Area::output, sources[source])));
    }
  }

  const Placement &placement_;
  Schedule &part_;
  int node_;
  std::span<const int> mates_;
  int places_;
  int place_;
  int used_scratch_ = 0;
  LaneWriter writer_;
};

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  const int most = placement.most_on_a_node();
  Effort effort;
  effort.lanes = purposes * most + most_turns(placement);
  effort.network_hops = 1;
  effort.hops = most > 1 ? 3 : 1;
  effort.network_messages = most_turns(placement);
  effort.steps = most_turns(placement) * 2 * (most + 1);
  effort.step_blocks = effort.count = most * most;
  // Two chunks for each block of its own, and for each distance that it carries, three bundles.
  effort.scratch_chunks = 2 * placement.ranks() + 3 * most * (placement.nodes() + most);
  effort.waits = 1;
  return effort;
}

void write(const Task &task, Schedule &part) { Gathering(task, part).write(); }

bool can_do(const Task &task) {
  // The executor has to hold 32 bytes of each chunk of scratch, and of two bundles for each lane.
  constexpr size_t most_chunks = size_t{1} << 17;
  const Effort bounds = effort(task);
  return task.kind == gpuccl_alltoall && task.placement.nodes() > 1 &&
         bounds.scratch_chunks <= most_chunks && bounds.lanes * bounds.step_blocks <= most_chunks &&
         static_cast<size_t>(bounds.lanes) <= LaneWriter::most_awaited_lanes;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const Placement &placement = task.placement;
  const int nodes = placement.nodes();
  const std::span<const int> mates = placement.on_node(traffic.node());
  std::vector<std::pair<double, double>> carried(mates.size());
  for (int distance = 1; distance < nodes; ++distance) {
    auto &[leaving, entering] = carried[(distance - 1) % mates.size()];
    leaving += placement.on_node((traffic.node() + distance) % nodes).size();
    entering += placement.on_node((traffic.node() + nodes - distance) % nodes).size();
  }
  for (size_t place = 0; place < mates.size(); ++place) {
    const auto [leaving, entering] = carried[place];
    for (const int mate : mates) {
      traffic.add(mate, mates[place], leaving + 1);
      traffic.add(mates[place], mate, entering);
    }
    traffic.add(mates[place], Traffic::elsewhere, leaving * mates.size());
    traffic.add(Traffic::elsewhere, mates[place], entering * mates.size());
  }
}

} // namespace

const Method gathered_method{"gathered", true, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
