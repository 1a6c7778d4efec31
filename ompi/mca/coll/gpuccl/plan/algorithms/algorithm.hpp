// Every way of doing a call that a user can ask for, or can read in the report.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace gpuccl {

namespace planner {
struct Method;
}

enum class Algorithm : uint8_t {
  automatic,
  /// One rank launches for everyone.
  fused,
  /// Every rank launches for itself.
  direct,
  /// Open MPI's own component, on host copies of any device buffers.
  stock,
  /// One rank on each GPU launches for those that share it.
  fused_direct,
  /// Small host buffers travel with the vote, and every rank works out its own result.
  with_vote,
  /// A reduction on the host, over Open MPI's point-to-point, with the bits that the kernels give.
  ordered,
  /// Across nodes: every block goes straight to its target, with no schedule.
  exchange,
  /// A schedule from a file.
  msccl,
  /// From here on: a schedule from the method with that place in the planner's list.
  first_method,
};

std::string_view name_of(Algorithm algorithm);
std::vector<Algorithm> selectable_algorithms();

/// Null for one that is not a generated schedule.
const planner::Method *method_of(Algorithm algorithm);
Algorithm algorithm_of(const planner::Method &method);

} // namespace gpuccl
