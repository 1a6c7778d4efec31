#include "plan/algorithms/algorithm.hpp"

#include "plan/algorithms/method.hpp"

#include <algorithm>
#include <array>

namespace gpuccl {
namespace {

constexpr auto first_method = static_cast<size_t>(Algorithm::first_method);

} // namespace

std::string_view name_of(Algorithm algorithm) {
  constexpr std::array<std::string_view, first_method> names{
      "auto", "fused", "direct", "stock", "fused+direct", "inline", "ordered", "exchange", "msccl"};
  const planner::Method *method = method_of(algorithm);
  return method != nullptr ? method->name : names.at(static_cast<size_t>(algorithm));
}

std::vector<Algorithm> selectable_algorithms() {
  std::vector all{Algorithm::automatic, Algorithm::fused, Algorithm::direct,
                  Algorithm::fused_direct, Algorithm::stock};
  for (const planner::Method *method : planner::methods()) {
    if (method->write != nullptr) {
      all.push_back(algorithm_of(*method));
    }
  }
  return all;
}

const planner::Method *method_of(Algorithm algorithm) {
  const auto value = static_cast<size_t>(algorithm);
  return value >= first_method ? planner::methods()[value - first_method] : nullptr;
}

Algorithm algorithm_of(const planner::Method &method) {
  const auto all = planner::methods();
  return static_cast<Algorithm>(first_method + (std::ranges::find(all, &method) - all.begin()));
}

} // namespace gpuccl
