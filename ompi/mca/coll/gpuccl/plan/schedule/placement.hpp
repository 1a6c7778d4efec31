// Where the ranks of a communicator are.
#pragma once

#include <span>
#include <vector>

namespace gpuccl::planner {

struct Seat {
  /// Any number that is equal for the ranks of one node.
  int node = 0;
  /// As the node's plan numbers them. Ranks may share one, and a node may leave some unused.
  int gpu = 0;
};

/// Numbers the nodes from 0 in the order of the seats' numbers, and a node's ranks by their GPUs.
class Placement {
public:
  /// One seat for each rank. Throws std::invalid_argument if there is none, or a GPU is negative.
  explicit Placement(std::vector<Seat> seats);
  /// Ranks in order, one on each GPU.
  static Placement regular(int nodes, int gpus);

  [[nodiscard]] int ranks() const { return static_cast<int>(seats_.size()); }
  [[nodiscard]] int nodes() const { return nodes_; }
  /// One more than the highest GPU's number.
  [[nodiscard]] int gpus() const { return gpus_; }
  [[nodiscard]] int most_on_a_node() const { return most_on_a_node_; }
  [[nodiscard]] int fewest_on_a_node() const { return fewest_on_a_node_; }
  [[nodiscard]] int most_on_a_gpu() const { return most_on_a_gpu_; }
  /// How often the node changes from one rank to the next.
  [[nodiscard]] int node_changes() const { return node_changes_; }

  [[nodiscard]] Seat seat(int rank) const { return seats_[rank]; }
  /// Its place among the ranks of its node.
  [[nodiscard]] int local_index(int rank) const;
  /// The ranks on the nodes before this one, which may be `nodes()`.
  [[nodiscard]] int ranks_before(int node) const { return starts_[node * gpus_]; }
  [[nodiscard]] std::span<const int> on_node(int node) const;
  [[nodiscard]] std::span<const int> on_gpu(int node, int gpu) const;

  /// The ranks of `count` nodes from `first`, on each of them in the order of `gpus`.
  [[nodiscard]] std::vector<int> along(std::span<const int> gpus, int first, int count = 1) const;

private:
  std::vector<Seat> seats_;
  /// By node, GPU and rank.
  std::vector<int> sorted_;
  /// Where each GPU of each node begins in `sorted_`, and then the end.
  std::vector<int> starts_;
  int nodes_ = 0;
  int gpus_ = 0;
  int most_on_a_node_ = 0;
  int fewest_on_a_node_ = 0;
  int most_on_a_gpu_ = 0;
  int node_changes_ = 0;
};

} // namespace gpuccl::planner
