// What an algorithm tells the cost model about itself. Sizes are in blocks of the collective.
#pragma once

#include "plan/schedule/placement.hpp"
#include "plan/schedule/schedule.hpp"
#include "topo/plan.hpp"

namespace gpuccl::planner {

/// Upper bounds, over all ranks.
struct Effort {
  int lanes = 0;
  /// Messages that must follow one another, and how many of those go between nodes.
  int hops = 0;
  int network_hops = 0;
  /// What a lane moves in a slice, in messages of the longest kind, and the size of such.
  int steps = 0;
  double step_blocks = 0;
  /// Only for hand-fused kernels: what one of them reads and writes.
  double served_blocks = 0;
  /// That one rank sends to other nodes in a slice. Each costs its host some time.
  int network_messages = 0;
  /// Network hops that a lane must sit out before it can begin the next slice.
  int waits = 0;
  /// As in a ScheduleShape.
  uint32_t count = 1;
  uint32_t linked_count = 0;
  uint32_t network_lanes = 0;
  uint32_t scratch_chunks = 0;

  [[nodiscard]] ScheduleShape bounds() const {
    return {.most_lanes = static_cast<uint32_t>(lanes),
            .most_scratch_chunks = scratch_chunks,
            .most_count = count,
            .most_linked_count = linked_count,
            .most_network_lanes = network_lanes};
  }
};

struct Flow {
  /// In place of a GPU: some other node.
  static constexpr int network = -1;

  int from;
  int to;

  double blocks;
};

/// All that enters, leaves and crosses one node.
class Traffic {
public:
  Traffic(const Placement &placement, int node) : placement_(placement), node_(node) {}

  [[nodiscard]] int node() const { return node_; }
  [[nodiscard]] const std::vector<Flow> &flows() const { return flows_; }

  /// Either rank may be on another node.
  void add(int from_rank, int to_rank, double blocks) {
    const int from = gpu_of(from_rank);
    const int to = gpu_of(to_rank);

    if (from != to && blocks > 0) {
      flows_.push_back({from, to, blocks});
    }
  }

  /// A rank that is on no node here, for flows to or from all the others at once.
  static constexpr int elsewhere = -1;

private:
  [[nodiscard]] int gpu_of(int rank) const {
    return rank != elsewhere && placement_.seat(rank).node == node_ ? placement_.seat(rank).gpu
                                                                    : Flow::network;
  }

  const Placement &placement_;
  int node_;
  std::vector<Flow> flows_;
};

} // namespace gpuccl::planner
