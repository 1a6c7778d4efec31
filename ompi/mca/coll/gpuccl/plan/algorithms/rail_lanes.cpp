#include "plan/algorithms/rail_lanes.hpp"

#include "kernels/portability.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl::planner {

int pieces_for(const Placement &placement, int lanes) {
  constexpr unsigned lanes_with_long_slots = 16;
  constexpr unsigned most_pieces = 16;
  const unsigned sharing = placement.most_on_a_node() > 1 ? lanes : 1;
  return static_cast<int>(
      std::min(std::bit_ceil(divide_up(sharing, lanes_with_long_slots)), most_pieces));
}

void RailLanes::add(int lane, LaneAddress to, LaneAddress from, const Step &step) {
  Lane &ends = part_.lanes[lane];
  ends.channel = channel_;
  ends.to = step.sends ? to : ends.to;
  ends.from = step.receives ? from : ends.from;
  writer_.add(lane, step);
}

void RailLanes::add_in_node(int earlier_lanes, int distance, const Step &step) {
  const int lane = static_cast<int>(part_.shape.most_network_lanes) +
                   (earlier_lanes + distance - 1) * channels_ + channel_;
  add(lane, {mates_[away(distance)], lane}, {mates_[away(-distance)], lane}, step);
}

ChunkIndex RailLanes::reduce_in_node(const Share &share, ChunkIndex sum, int spared) {
  const int own = share(place_);
  ChunkIndex held = chunk(Area::input, own);
  for (int distance = 1; distance < places_; ++distance) {
    const int theirs = places_ - distance != spared ? share(away(distance)) : topo::none;
    const bool adds = own != topo::none && places_ - distance != spared;
    for (int piece = 0; piece < pieces_; ++piece) {
      if (theirs != topo::none) {
        add_in_node(0, distance, Action().read(chunk(Area::input, theirs + piece)).send());
      }
      if (adds) {
        add_in_node(0, distance,
                    Action().receive().read(after(held, piece)).write(after(sum, piece)));
      }
    }
    held = adds ? sum : held;
  }
  return held;
}

void RailLanes::hand_out(int earlier_lanes, ChunkIndex own, const Share &share, int source) {
  for (int distance = 1; distance < places_; ++distance) {
    const int theirs = place_ != source ? share(away(-distance)) : topo::none;
    for (int piece = 0; piece < pieces_; ++piece) {
      if (share(place_) != topo::none && away(distance) != source) {
        add_in_node(earlier_lanes, distance, Action().read(after(own, piece)).send());
      }
      if (theirs != topo::none) {
        add_in_node(earlier_lanes, distance,
                    Action().receive().write(chunk(Area::output, theirs + piece)));
      }
    }
  }
}

void add_node_traffic(const Placement &placement, Traffic &traffic, bool to_owners, int source) {
  const std::span<const int> mates = placement.on_node(traffic.node());
  const int rails = placement.fewest_on_a_node();
  for (const int owner : mates.first(rails)) {
    for (int place = 0; place < std::ssize(mates); ++place) {
      to_owners || place == source ? traffic.add(mates[place], owner, 1.0 / rails)
                                   : traffic.add(owner, mates[place], 1.0 / rails);
    }
  }
}

} // namespace gpuccl::planner
