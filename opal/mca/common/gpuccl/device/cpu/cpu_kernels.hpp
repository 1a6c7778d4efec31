// The kernels, run by the calling thread on host memory.
#pragma once

#include "kernels/work.hpp"

#include <span>

namespace gpuccl::cpu {

/// Stands for all threads of a block.
struct LoneThread {
  static unsigned thread() { return 0; }
  static unsigned threads() { return 1; }
  static void barrier() {}
  static bool all(bool value) { return value; }
};

/// Tile by tile, with a GPU's accesses.
void run(Reduction reduction, const Batch &batch);

/// The same result, several times sooner, in the long runs that a CPU likes.
void run_quickly(Reduction reduction, const Batch &batch);

/// One `fan` or `prefix` with any number of operands: the sources, then the targets.
void run(Reduction reduction, Shape shape, std::span<const char *const> operands, size_t sources,
         size_t bytes);

/// False if a peer was late, and the relay must run again.
bool run(Reduction reduction, const Relay &relay);

} // namespace gpuccl::cpu
