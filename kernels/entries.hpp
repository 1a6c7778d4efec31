// The GPU kernels, as host code sees them.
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
/// These take only a stream::Program. The second is for a lone round of lines, or is null.
const void *entry_for_streams();
const void *entry_for_lines(Reduction reduction);
/// It takes a Batch of copies, and their guard.
const void *entry_for_copies();

} // namespace gpuccl
