#include "core/gpu_groups.hpp"

namespace gpuccl {
namespace {

std::span<const int> sharers_of(const planner::Placement &placement, int rank) {
  return placement.on_gpu(placement.seat(rank).node, placement.seat(rank).gpu);
}

} // namespace

GpuGroups::GpuGroups(const Communicator &whole, const planner::Placement &placement)
    : sharers(whole,
              {sharers_of(placement, whole.mpi.rank).begin(),
               sharers_of(placement, whole.mpi.rank).end()},
              gpuccl_tags_of_gpus) {
  const int most = placement.most_on_a_gpu();
  std::vector<int> firsts;
  for (int rank = 0; rank < placement.ranks(); ++rank) {
    const int first = sharers_of(placement, rank).front();
    if (first == rank) {
      firsts.push_back(rank);
    }
    leader_of_.push_back(first == rank ? static_cast<int>(firsts.size()) - 1 : leader_of_[first]);
    regular &= first == rank / most * most && placement.ranks() % most == 0;
  }
  if (sharers.mpi.rank == 0) {
    leaders.emplace(whole, std::move(firsts), gpuccl_tags_of_gpus);
  }
}

} // namespace gpuccl
