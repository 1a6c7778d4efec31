// The executor, run by the calling thread.
#pragma once

#include "device/cpu/guarded_memory.hpp"

namespace gpuccl::cpu {

/// With the addresses at which the bytes really are.
Execution unguarded(const Execution &execution, const GuardedMemory &memory);

/// Runs each lane as far as it gets. False if any must run again.
bool run(Execution execution);

/// The same for a schedule on plain host memory, with Simple and any reduction.
bool run_on_host(const Execution &execution);

} // namespace gpuccl::cpu
