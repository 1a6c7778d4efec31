// The kernels, run by the calling thread on host memory.
#pragma once

#include "kernels/work.hpp"

namespace gpuccl::cpu {

/// Tile by tile, with a GPU's accesses.
void run(Reduction reduction, const Batch &batch);

/// The same result, several times sooner, in the long runs that a CPU likes.
void run_quickly(Reduction reduction, const Batch &batch);

/// False if a peer was late, and the relay must run again.
bool run(Reduction reduction, const Relay &relay);

} // namespace gpuccl::cpu
