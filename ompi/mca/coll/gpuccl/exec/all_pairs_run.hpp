// A plain call in the all-pairs kernel. A round has one block for each pair of ranks, so
// neighbours with two edges between them take a second.
#pragma once

#include "core/call.hpp"
#include "exec/kernel_run.hpp"

namespace gpuccl {

class AllPairsRun {
public:
  /// Launches the first round. The arguments must outlive it.
  AllPairsRun(const Agreed &agreed, Connections &connections, Queue queue)
      : agreed_(agreed), connections_(connections), queue_(queue) {
    launch();
  }

  /// True once the last round has ended.
  bool advance();

private:
  using BlockLists = std::array<std::array<std::span<char>, max_node_ranks>, 2>;

  void launch();
  [[nodiscard]] std::span<char> block(Side side, int index) const;
  /// By peer.
  void list_neighbors_blocks(BlockLists &blocks) const;

  const Agreed &agreed_;
  Connections &connections_;
  Queue queue_;
  int round_ = 0;
  int rounds_ = agreed_.plan.all_pairs_rounds();
  std::optional<KernelRun> kernel_;
};

} // namespace gpuccl
