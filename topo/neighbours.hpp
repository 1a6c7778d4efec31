// Bonds from sources that say which GPUs are neighbours, but not by how many links.
#pragma once

#include "topo/machine.hpp"

namespace gpuccl::topo {

struct Neighbours {
  int gpu;
  int peer;
  LinkType type;
};

/// Shares each GPU's ports among the pairs, which are listed once each. A GPU with more neighbours
/// than its architecture allows is behind a switch (NVLink), or is wrongly described (xGMI).
void bond_neighbours(Machine &machine, const std::vector<Neighbours> &pairs);

} // namespace gpuccl::topo
