// How far a rank's GPU is from its peers', and so how it should reach them. A write that arrives
// does not show that: many CPUs pass peer writes on slowly, and reads over PCIe are slower still.
#pragma once

#include "core/process.hpp"

namespace gpuccl {

struct Survey {
  /// As bits: the peers that it should reach through host memory, and all that only PCIe leads to.
  uint64_t distant = 0;
  uint64_t over_pcie = 0;
  /// Of its widest path, in GB/s.
  double bandwidth = 0;
};

/// Peers read a buffer that they map, so over PCIe they map it only if the user says so.
inline bool reads_over_pcie(const Settings &settings) {
  return settings.zero_copy >= ZeroCopy::anywhere;
}

/// For the ranks of one node, each with its GPU's name and wiring. It is empty if the machine
/// cannot be made out.
Survey survey(Process &process, const Settings &settings, Backend backend,
              std::vector<uint64_t> gpus, std::span<const Wiring> wirings, int own,
              bool several_nodes);

} // namespace gpuccl
