// Where machines come from: a file, or this node.
#pragma once

#include "topo/runtime_facts.hpp"
#include "topo/xml.hpp"

namespace gpuccl::topo {

constexpr xml::Limits topology_limits{size_t{16} << 20, 64, 200000};

/// What a file in hwloc's, NCCL's or RCCL's format says by itself. Throws FileError.
Machine read_machine(const std::string &path);
Machine parse_machine(std::string_view text, const std::string &file);

struct LocalMachine {
  Machine machine;
  /// The index in the machine of each of the runtime's GPUs.
  std::vector<int> gpus;
};

/// This node, from hwloc, or from the file if `path` is not empty. hwloc then supplies only the
/// GPUs and NICs that a PCI skeleton leaves out. Throws FileError.
Machine find_machine(const std::string &path);
/// Follows that, which is slow, for each set of GPUs.
LocalMachine complete_machine(Machine found, const RuntimeFacts &facts);

/// Where there is no machine to find: GPUs that a switch joins, as in a node of 8 H100s. Unless
/// that rate in GB/s is zero, each has a NIC.
LocalMachine switched_machine(int gpus, double nic_rate);

inline LocalMachine discover_machine(const RuntimeFacts &facts, const std::string &path = "") {
  return complete_machine(find_machine(path), facts);
}

} // namespace gpuccl::topo
