// A communicator across nodes whose ranks share GPUs, as two smaller ones: the ranks on this GPU,
// and one leader from each GPU.
#pragma once

#include "core/part.hpp"

namespace gpuccl {

class GpuGroups {
public:
  GpuGroups(const Communicator &whole, const planner::Placement &placement);

  /// The place among the leaders of that rank's.
  [[nodiscard]] int leader_of(int rank) const { return leader_of_[rank]; }

  Part sharers;
  /// Only on the first of those.
  std::optional<Part> leaders;
  /// All GPUs have as many ranks, and those on one follow each other.
  bool regular = true;

private:
  std::vector<int> leader_of_;
};

} // namespace gpuccl
