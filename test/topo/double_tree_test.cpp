#include "topo/double_tree.hpp"

#include <algorithm>
#include <bit>
#include <gtest/gtest.h>

namespace {

using namespace gpuccl::topo;

/// Counts the indices below one, and checks that each knows its parent.
int descend(int index, int count, int tree, unsigned levels_left) {
  EXPECT_GT(levels_left, 0) << "too deep at " << index << " of " << count;
  int reached = 1;
  for (const int child : double_tree(index, count, tree).children) {
    if (child != none && levels_left > 0) {
      EXPECT_EQ(double_tree(child, count, tree).parent, index);
      reached += descend(child, count, tree, levels_left - 1);
    }
  }
  return reached;
}

void check_trees(int count) {
  for (const int tree : {0, 1}) {
    int root = 0;
    while (double_tree(root, count, tree).parent != none) {
      root = double_tree(root, count, tree).parent;
    }
    EXPECT_EQ(descend(root, count, tree, std::bit_width(static_cast<unsigned>(count))), count);
  }
  for (int index = 0; index < count; ++index) {
    const auto is_leaf = [&](int tree) {
      return std::ranges::count(double_tree(index, count, tree).children, none) == 2;
    };
    EXPECT_TRUE(is_leaf(0) || is_leaf(1)) << index << " of " << count;
  }
}

TEST(DoubleTree, ReachesAllInLogDepthAndEveryoneIsALeafOfOneTree) {
  for (int count = 1; count <= 260; ++count) {
    check_trees(count);
  }
  check_trees(16384);
  check_trees(100003);
}

} // namespace
