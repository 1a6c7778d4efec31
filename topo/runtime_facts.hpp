// What only the GPU runtime knows, as plain data, and how it completes a machine.
#pragma once

#include "topo/machine.hpp"

#include <optional>

namespace gpuccl::topo {

struct GpuFacts {
  /// In any spelling that the runtimes use. Partitions share one, but for its function.
  std::string bus_id;
  /// Such as gfx942 or sm_90, if known.
  std::string architecture{};
  /// NVLinks that lead to a switch. 0 if there are none, or if that is not known.
  int switch_links = 0;
  /// And to the CPU, as on POWER9.
  int cpu_links = 0;
};

struct PairFacts {
  /// Indices into RuntimeFacts::gpus.
  int from = 0;
  int to = 0;
  /// Not known where one is hidden from the other's process.
  std::optional<bool> peer_access{};
  /// xgmi, nvlink, or pcie for anything else.
  LinkType type = LinkType::pcie;
  int hops = 1;
  /// Parallel links between neighbours. 0 if that is not known.
  int links = 0;
};

struct RuntimeFacts {
  std::vector<GpuFacts> gpus;
  /// Pairs that no process could ask about are left out.
  std::vector<PairFacts> pairs{};
};

/// Adds the GPUs that the machine lacks, peer access, and bonds unless its own were counted.
/// Returns the index in the machine of each of the runtime's GPUs.
std::vector<int> add_runtime_facts(Machine &machine, const RuntimeFacts &facts);

} // namespace gpuccl::topo
