#include "plan/schedule/placement.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace gpuccl::planner {

Placement::Placement(std::vector<Seat> seats) : seats_(std::move(seats)), sorted_(seats_.size()) {
  if (seats_.empty() || std::ranges::min(seats_, {}, &Seat::gpu).gpu < 0) {
    throw std::invalid_argument("a placement needs ranks, and a GPU for each");
  }
  gpus_ = std::ranges::max(seats_, {}, &Seat::gpu).gpu + 1;
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::stable_sort(
      sorted_, {}, [&](int rank) { return std::pair(seats_[rank].node, seats_[rank].gpu); });

  int given_node = 0;
  starts_.push_back(0);
  for (const int rank : sorted_) {
    Seat &seat = seats_[rank];
    if (nodes_ == 0 || seat.node != given_node) {
      given_node = seat.node;
      starts_.resize(++nodes_ * gpus_ + 1);
    }
    seat.node = nodes_ - 1;
    most_on_a_gpu_ = std::max(most_on_a_gpu_, ++starts_[seat.node * gpus_ + seat.gpu + 1]);
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());

  fewest_on_a_node_ = ranks();
  for (int node = 0; node < nodes_; ++node) {
    fewest_on_a_node_ = std::min(fewest_on_a_node_, static_cast<int>(on_node(node).size()));
    most_on_a_node_ = std::max(most_on_a_node_, static_cast<int>(on_node(node).size()));
  }
  for (int rank = 1; rank < ranks(); ++rank) {
    node_changes_ += seats_[rank].node != seats_[rank - 1].node ? 1 : 0;
  }
}

Placement Placement::regular(int nodes, int gpus) {
  std::vector<Seat> seats(nodes * gpus);
  for (int rank = 0; rank < nodes * gpus; ++rank) {
    seats[rank] = {rank / gpus, rank % gpus};
  }
  return Placement(std::move(seats));
}

int Placement::local_index(int rank) const {
  const std::span<const int> ranks = on_node(seats_[rank].node);
  return static_cast<int>(std::ranges::find(ranks, rank) - ranks.begin());
}

std::span<const int> Placement::on_node(int node) const {
  return {sorted_.begin() + ranks_before(node), sorted_.begin() + ranks_before(node + 1)};
}

std::span<const int> Placement::on_gpu(int node, int gpu) const {
  if (gpu >= gpus_) {
    return {};
  }
  const int index = node * gpus_ + gpu;
  return {sorted_.begin() + starts_[index], sorted_.begin() + starts_[index + 1]};
}

std::vector<int> Placement::along(std::span<const int> gpus, int first, int count) const {
  std::vector<int> order;
  order.reserve(ranks_before(first + count) - ranks_before(first));
  for (int node = first; node < first + count; ++node) {
    for (const int gpu : gpus) {
      for (const int rank : on_gpu(node, gpu)) {
        order.push_back(rank);
      }
    }
  }
  return order;
}

} // namespace gpuccl::planner
