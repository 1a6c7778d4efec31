#pragma once

#include "topo/machine.hpp"

namespace gpuccl::topo {

/// Plans for some of the machine's GPUs, each named once. The same input gives the same plan.
Plan plan_node(const Machine &machine, const std::vector<int> &gpus, bool several_nodes);

/// For all its GPUs.
Plan plan_node(const Machine &machine, bool several_nodes);

} // namespace gpuccl::topo
