// The search for rings and chains.
#pragma once

#include "topo/graph.hpp"

namespace gpuccl::topo {

/// Sets the plan's rings, trees and ring bound from its paths. `gpus` are the machine's.
void find_channels(const Graph &graph, const std::vector<int> &gpus, bool several_nodes,
                   Plan &plan);

} // namespace gpuccl::topo
