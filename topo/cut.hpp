#pragma once

#include "topo/graph.hpp"

namespace gpuccl::topo {

/// The least capacity that leaves any set of vertices which holds some terminals but not all. A
/// ring through the terminals crosses every such cut, so together rings can carry no more.
/// `capacity` has a value for each of the graph's edges. Infinite for fewer than two terminals.
double narrowest_cut(const Graph &graph, const std::vector<double> &capacity,
                     const std::vector<int> &terminals);

} // namespace gpuccl::topo
