// The GPU kernels, as host code sees them. Each takes its work and a Completion.
#pragma once

#include "kernels/step.hpp"
#include "kernels/work.hpp"

namespace gpuccl {

struct Entries {
  const void *solo;
  const void *batch;
  /// Null for a reduction that does not relay.
  const void *relay;
};

Entries entries_for(Reduction reduction);
/// The executor, which serves all its reductions.
const void *entry_for(Protocol protocol);

} // namespace gpuccl
