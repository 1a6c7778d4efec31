// The kernels that wait for peers, on the CPU back end.
#pragma once

#include "kernels/program/program.hpp"

namespace gpuccl::cpu {

/// Stands for all threads of a block.
struct LoneThread {
  static unsigned thread() { return 0; }
  static unsigned threads() { return 1; }
  static void barrier() {}
  static bool all(bool value) { return value; }
};

/// For a plain call: each block as far as it gets. False if any must run again.
bool run_in_turn(const stream::Program &program);
/// For a stream, whose blocks spin: each in a thread of its own.
void run_side_by_side(const stream::Program &program);

} // namespace gpuccl::cpu
