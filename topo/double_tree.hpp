// Two binary trees over the same indices, each of which carries half of the data. No index has
// children in both, so every link is about as busy as in a ring.
#pragma once

#include "topo/plan.hpp"

namespace gpuccl::topo {

struct TreeNode {
  int parent = none;
  /// Either may be none.
  std::array<int, 2> children{none, none};
};

/// The place of `index`, of `count`, in tree 0 or 1. Takes O(log count) time.
TreeNode double_tree(int index, int count, int tree);

} // namespace gpuccl::topo
