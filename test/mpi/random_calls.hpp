// Seeded random calls: collective, form, type, op, count, layout and memory kind.
#pragma once

#include "test/mpi/support.hpp"

#include <random>

class RandomCalls {
protected:
  /// TEST_SEED picks other cases.
  RandomCalls();

  /// Draws alike from `common_` on every rank. Some rank has device memory.
  Spec random_spec(gpuccl_kind kind, bool across_nodes);

  std::mt19937_64 common_;
  std::mt19937_64 own_;
};
