#pragma once

#include "contrib/harness/spec.hpp"

#include <optional>

namespace bench {

struct Options {
  std::vector<gpuccl_kind> collectives;
  std::vector<const harness::Element *> types;
  /// An empty name leaves the parameter as it is.
  std::vector<std::string> algorithms;
  std::vector<size_t> sizes;
  harness::Op op = harness::Op::sum;
  harness::Form form = harness::Form::blocking;
  harness::Memory memory = harness::Memory::device;
  size_t offset = 0;
  bool in_place = false;
  /// Enqueued calls are captured, and their graph is timed.
  bool graph = false;
  bool alloc_mem = false;
  /// Zero for OSU's numbers, which depend on the size.
  int iterations = 0;
  /// Seconds after which a row stops short of its iterations.
  double time_limit = 0;
  int batch = 1;
  /// The edge of a cube to transpose, in place of the collectives.
  int transpose = 0;
  /// A library to measure in place of MPI.
  std::string peer;
  /// A tuning file to add to, in place of the table.
  std::string tune;
  bool csv = false;
  bool copy_rate = false;
  /// If set, print it and do nothing else.
  std::string help;
};

/// Throws with a message for the user.
Options parse_options(int argc, char **argv);

} // namespace bench
