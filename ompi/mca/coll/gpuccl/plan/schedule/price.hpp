// The time that an algorithm takes: its start, its chain of messages, and then its bytes through
// the busiest link or the busiest lane, whichever is slower.
#pragma once

#include "kernels/executor/step.hpp"
#include "plan/schedule/kinds.h"
#include "plan/schedule/traffic.hpp"

#include <cstddef>

namespace gpuccl::planner {

/// A round of the pipeline, where processes do not take turns on a GPU.
constexpr double arena_round_us = 20;
constexpr double arena_round_bytes = 12 << 20;

/// What traffic asks of the links.
struct Load {
  /// The busiest link's time for each byte of a block.
  double us_per_byte = 0;
  /// Of the slowest path that it uses within a node, and between nodes.
  double local_latency_us = 0;
  double network_latency_us = 0;

  /// Keeps the worse of what it had and this node's.
  void include(const topo::Plan &plan, const Traffic &traffic);
};

/// A time in terms of the size, worked out once so that each size costs only a few operations.
struct Price {
  double start_us = 0;
  double us_per_byte = 0;
  /// Slices follow each other through a pipeline, which takes this much to fill for each byte up
  /// to the size at which a block becomes several slices.
  double fill_us_per_byte = 0;
  double fill_bytes = 0;

  [[nodiscard]] double microseconds(double block_bytes) const {
    return start_us + us_per_byte * block_bytes +
           fill_us_per_byte * (block_bytes < fill_bytes ? block_bytes : fill_bytes);
  }
  bool operator==(const Price &) const = default;
};

/// The longest message of a schedule across nodes. Zero if the executor has no room for it.
size_t longest_message(const Effort &effort, const Placement &placement);

Price price_of_schedule(const Effort &effort, const Load &load, const Placement &placement,
                        Protocol protocol);
/// For a hand-fused kernel, on `mapped` buffers or through the arena.
Price price_of_servers(const Effort &effort, const Load &load, const Placement &placement,
                       bool mapped);

} // namespace gpuccl::planner
