// The GPU kernels, as host code sees them. Each takes its work and a Completion.
#pragma once

#include "kernels/work.hpp"

namespace gpuccl {

struct Entries {
  const void *solo;
  const void *batch;
  /// Null for a reduction that does not relay.
  const void *relay;
};

Entries entries_for(Reduction reduction);

} // namespace gpuccl
