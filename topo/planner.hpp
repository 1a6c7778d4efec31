#pragma once

#include "topo/machine.hpp"

namespace gpuccl::topo {

/// Plans for some of the machine's GPUs, each named once. The same input gives the same plan.
Plan plan_node(const Machine &machine, const std::vector<int> &gpus, bool several_nodes);

/// For all its GPUs.
Plan plan_node(const Machine &machine, bool several_nodes);

/// For small calls across nodes, whose ranks must choose alike before they know each other's GPUs.
/// Their time is their hops, so the links of a node with that many ranks count as all alike.
Plan plan_by_map(int ranks_on_a_node);

struct NearNics {
  std::vector<std::string> names;
  /// The NUMA number of the first one's CPU.
  std::string numa_node;
  /// Of the way to the first.
  PathClass kind = PathClass::self;
};

/// One GPU's share of the NICs, such that all the machine's GPUs together use them evenly. It is
/// the same whichever of them a process can see.
NearNics near_nics(const Machine &machine, int gpu);

} // namespace gpuccl::topo
