#pragma once

#include <string>
#include <vector>

namespace info {

struct Options {
  /// Not empty if the user asked for it, or for the version. Nothing else is then set.
  std::string help;
  /// Empty for this machine.
  std::string topology;
  /// Empty for all.
  std::vector<int> gpus;
  int nodes = 1;
  int rank = 0;
  bool predict = false;
  bool json = false;
  std::string svg;
  std::string verify;
};

/// Throws with a message for the user.
Options parse_options(int argc, char **argv);

} // namespace info
