// The algorithms that the cost model chooses among, and how to get one rank's schedule from them.
#pragma once

#include "plan/schedule/schedule.hpp"
#include "plan/schedule/traffic.hpp"

#include <optional>
#include <string_view>

namespace gpuccl::planner {

constexpr int most_channels = 64;
/// A method declines where one rank's part would have more steps: they take 32 bytes each.
constexpr size_t most_steps = size_t{1} << 21;

/// Equal on all ranks.
struct Task {
  /// Stands for every node. It must have each GPU that the placement names.
  const topo::Plan &plan;
  const Placement &placement;
  gpuccl_kind kind = gpuccl_allreduce;
  int root = 0;
  bool in_place = false;
  /// From 1 to most_channels. The plan's rings and chains repeat to make up the number.
  int channels = 1;
};

struct Method {
  std::string_view name;
  /// It reduces in rank order, so that its bits do not depend on the machine or the size.
  bool keeps_rank_order;
  bool (*can_do)(const Task &task);
  /// Null for the hand-fused kernels, which have no schedule.
  void (*write)(const Task &task, Schedule &part);
  Effort (*effort)(const Task &task);
  void (*add_traffic)(const Task &task, Traffic &traffic);
};

/// The list comes from algorithms/Makefile.am.
extern const Method fused_method, GPUCCL_METHODS; // NOLINT(readability-isolate-declaration)

std::span<const Method *const> methods();

/// Whether the method can do the task. Throws std::invalid_argument if the task contradicts itself.
bool suits(const Method &method, const Task &task);
/// Whether `pairwise` would have so many peers across nodes that its messages were short. They then
/// go through a window of a few lanes instead, as an `exchange`.
bool runs_as_exchange(const Method &method, const Task &task);

/// One rank's part, or nothing, on all ranks alike, if the method has no schedule for the task.
std::optional<Schedule> generate(const Method &method, const Task &task, int rank);

} // namespace gpuccl::planner
