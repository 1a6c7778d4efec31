// What each collective moves.
#pragma once

#include "plan/schedule/blocks.hpp"
#include "plan/schedule/kinds.h"
#include "plan/schedule/transfer.hpp"

#include <optional>
#include <span>
#include <vector>

namespace gpuccl {

struct Pattern {
  gpuccl_kind kind;
  int root;
  /// Results overwrite inputs.
  bool in_place;
  std::span<const RankShape> shapes;
};

/// A block that has one size where it is sent and another where it arrives.
struct Misfit {
  int source;
  int target;
  size_t sent;
  size_t expected;
};

/// Replaces the contents of `transfers`.
std::optional<Misfit> list_transfers(const Pattern &pattern, std::vector<Transfer> &transfers);

constexpr bool reduces(gpuccl_kind kind) {
  return kind == gpuccl_allreduce || kind == gpuccl_reduce || kind == gpuccl_scan ||
         kind == gpuccl_exscan || kind == gpuccl_reduce_scatter ||
         kind == gpuccl_reduce_scatter_block || kind == gpuccl_reduce_local;
}

constexpr bool goes_to_neighbors(gpuccl_kind kind) {
  return kind >= gpuccl_neighbor_allgather && kind <= gpuccl_neighbor_alltoallw;
}

} // namespace gpuccl
