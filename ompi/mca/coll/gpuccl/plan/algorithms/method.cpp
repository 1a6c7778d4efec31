#include "plan/algorithms/method.hpp"

#include "kernels/executor/execution.hpp"
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/cost_model.hpp"
#include "plan/schedule/schedule_layout.hpp"

#include <array>
#include <stdexcept>

namespace gpuccl::planner {
namespace {

template <const Method &...Each> constexpr std::array addresses{&Each...};

} // namespace

std::span<const Method *const> methods() { return addresses<fused_method, GPUCCL_METHODS>; }

bool suits(const Method &method, const Task &task) {
  if (task.placement.gpus() > task.plan.gpus || task.plan.rings.empty() ||
      task.plan.trees.empty()) {
    throw std::invalid_argument("the plan has no channels over the GPUs that the ranks are on");
  }
  if (task.channels < 1 || task.channels > most_channels) {
    throw std::invalid_argument("there can be 1 to " + std::to_string(most_channels) + " channels");
  }
  if (has_root(task.kind) && (task.root < 0 || task.root >= task.placement.ranks())) {
    throw std::invalid_argument("the root is not one of the ranks");
  }
  return has_schedules(task.kind) && method.can_do(task);
}

bool runs_as_exchange(const Method &method, const Task &task) {
  const Placement &placement = task.placement;
  const size_t lanes = size_t{1} * placement.nodes() * placement.most_on_a_node();
  // In place, an exchange needs a copy of the whole buffer.
  const size_t most_lanes =
      task.in_place && task.kind == gpuccl_alltoall
          ? max_lanes
          : most_network_room / messages_in_flight / cost::least_network_message_bytes;
  return &method == &pairwise_method && placement.nodes() > 1 && lanes > most_lanes;
}

std::optional<Schedule> generate(const Method &method, const Task &task, int rank) {
  if (method.write == nullptr || !suits(method, task)) {
    return std::nullopt;
  }
  Schedule part;
  part.rank = rank;
  part.shape = method.effort(task).bounds();
  part.shape.kind = task.kind;
  part.shape.ranks = task.placement.ranks();
  part.shape.root = has_root(task.kind) ? task.root : 0;
  part.shape.in_place = task.in_place;
  method.write(task, part);
  return part;
}

} // namespace gpuccl::planner
