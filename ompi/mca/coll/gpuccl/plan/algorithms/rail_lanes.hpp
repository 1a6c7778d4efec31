// What the algorithms on rails do within a node. The first ranks of each node own one rail each,
// which joins the same place of all nodes. Only owners cross the network, each by its own NIC.
#pragma once

#include "plan/algorithms/method.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <functional>

namespace gpuccl::planner {

/// The messages within a node that make up one of the network's. Lanes share their inbox, so with
/// many of them their slots are short, and the network's must not be.
int pieces_for(const Placement &placement, int lanes);

/// One rank's lanes of one channel. The network's lanes of all channels come first. Within the
/// node, a lane of distance d sends to the rank d places on, and hears from the one d places back.
class RailLanes {
public:
  /// Takes the network's lanes and the pieces from the part's shape.
  RailLanes(const Task &task, Schedule &part, LaneWriter &writer, int channel)
      : placement_(task.placement), part_(part), writer_(writer), channels_(task.channels),
        channel_(channel) {}

protected:
  /// Gives the first chunk of what the rank at that place has to carry, or none.
  using Share = std::function<int(int place)>;

  static ChunkIndex chunk(Area area, int index) { return {area, static_cast<uint32_t>(index)}; }
  static ChunkIndex after(ChunkIndex first, int piece) { return {first.area, first.index + piece}; }
  [[nodiscard]] int away(int distance) const { return (place_ + places_ + distance) % places_; }

  /// Each end counts only if the step uses it.
  void add(int lane, LaneAddress to, LaneAddress from, const Step &step);
  /// The stage's lanes follow that many others within the node.
  void add_in_node(int earlier_lanes, int distance, const Step &step);

  /// Leaves out the operand of the rank that is `spared` places beyond each owner. Returns where
  /// this rank then has its own rail's sum.
  ChunkIndex reduce_in_node(const Share &share, ChunkIndex sum, int spared);
  /// Sends this rank's share from `own` to its node, and takes the others' into the output. The
  /// rank at place `source` has all of them already.
  void hand_out(int earlier_lanes, ChunkIndex own, const Share &share, int source = topo::none);

  const Placement &placement_;
  Schedule &part_;
  LaneWriter &writer_;
  int channels_;
  int channel_;
  int pieces_ = static_cast<int>(part_.shape.most_count);
  int node_ = placement_.seat(part_.rank).node;
  int nodes_ = placement_.nodes();
  std::span<const int> mates_ = placement_.on_node(node_);
  int places_ = static_cast<int>(mates_.size());
  int place_ = placement_.local_index(part_.rank);
  int rails_ = placement_.fewest_on_a_node();
};

/// For a stage in which each owner hands its share of a block to all, or collects it from them.
void add_node_traffic(const Placement &placement, Traffic &traffic, bool to_owners,
                      int source = topo::none);

} // namespace gpuccl::planner
