// The kernels, run by the calling thread on host memory.
#pragma once

#include "kernels/work.hpp"

#include <span>

namespace gpuccl::cpu {

/// Tile by tile, with a GPU's accesses.
void run(Reduction reduction, const Batch &batch);

/// The same result, several times sooner, in the long runs that a CPU likes.
void run_quickly(Reduction reduction, const Batch &batch);

/// One `fan` or `prefix` with any number of operands: the sources, then the targets.
void run(Reduction reduction, Shape shape, std::span<const char *const> operands, size_t sources,
         size_t bytes);

} // namespace gpuccl::cpu
