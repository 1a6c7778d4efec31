// What each collective moves.
#pragma once

#include "schedule/kinds.h"
#include "schedule/transfer.hpp"

#include <vector>

namespace gpuccl {

struct Pattern {
  gpuccl_kind kind;
  int ranks;
  /// Of one block.
  size_t bytes;
  bool in_place;
};

/// Replaces the contents of `transfers`.
void list_transfers(const Pattern &pattern, std::vector<Transfer> &transfers);

} // namespace gpuccl
