#include "topo/double_tree.hpp"

#include <bit>

namespace gpuccl::topo {
namespace {

/// The root of the positions between `after` and `before`: the one with the most trailing zeros.
/// Odd positions are therefore leaves.
int root_between(int after, int before) {
  const int room = before - after - 1;
  return room > 0 ? after + static_cast<int>(std::bit_floor(static_cast<unsigned>(room))) : none;
}

} // namespace

TreeNode double_tree(int index, int count, int tree) {
  // Positions count from 1. The second tree shifts them by one, which swaps odd and even.
  const int position = (index + tree) % count + 1;
  const auto index_at = [&](int at) { return at == none ? none : (at - 1 - tree + count) % count; };

  int after = 0;
  int before = count + 1;
  int parent = none;
  for (int at = root_between(after, before); at != position; at = root_between(after, before)) {
    parent = at;
    (position < at ? before : after) = at;
  }
  return {index_at(parent),
          {index_at(root_between(after, position)), index_at(root_between(position, before))}};
}

} // namespace gpuccl::topo
