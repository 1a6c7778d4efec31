// The GPU kernels, as host code sees them.
#pragma once

#include "kernels/executor/step.hpp"
#include "kernels/work.hpp"

namespace gpuccl {

struct Entries {
  const void *solo;
  const void *batch;
};

Entries entries_for(Reduction reduction);
/// These four take a stream::Program and a Completion. The first is for a lone schedule, with
/// any of the executor's reductions.
const void *entry_for(Protocol protocol);
/// For any program.
const void *entry_for_streams();
/// For a lone round of lines. Null if that reduction has none.
const void *entry_for_lines(Reduction reduction);
/// For a lone job of sends and receives.
const void *entry_for_p2p();
/// Takes a Scaling.
const void *entry_for_scaling();
/// Takes the address of a word, to which it writes hardware_queue().
const void *entry_for_hardware_queue();

} // namespace gpuccl
