#include "plan/algorithms/method.hpp"

#include "plan/schedule/buffers.hpp"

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

std::optional<Schedule> generate(const Method &method, const Task &task, int rank) {
  if (method.write == nullptr || !suits(method, task)) {
    return std::nullopt;
  }
  Schedule part;
  part.rank = rank;
  part.shape.kind = task.kind;
  part.shape.ranks = task.placement.ranks();
  part.shape.root = has_root(task.kind) ? task.root : 0;
  part.shape.in_place = task.in_place;
  method.write(task, part);
  return part;
}

} // namespace gpuccl::planner
