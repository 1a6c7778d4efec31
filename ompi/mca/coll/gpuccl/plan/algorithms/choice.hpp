// An answer of the cost model, or of a measurement.
#pragma once

#include "plan/algorithms/method.hpp"

#include <array>

namespace gpuccl::planner {

/// In the order of Protocol.
constexpr std::array<std::string_view, 3> protocol_names{"simple", "ll", "ll128"};

constexpr std::string_view name_of(Protocol protocol) {
  return protocol_names.at(static_cast<size_t>(protocol));
}

struct Choice {
  const Method *method = nullptr;
  /// These two mean nothing to a hand-fused kernel.
  Protocol protocol = Protocol::simple;
  int channels = 1;
  double microseconds = 0;
  /// It comes from a tuning file, and so does its time.
  bool measured = false;

  bool operator==(const Choice &) const = default;
};

} // namespace gpuccl::planner
