// What the generators and the cost model know of a node: the GPUs that a communicator uses there,
// numbered from 0 in the order given. Bandwidths are in GB/s one way, after each link's efficiency.
#pragma once

#include "topo/links.hpp"

#include <vector>

namespace gpuccl::topo {

constexpr int none = -1;
constexpr int most_channels = 32;

/// One direction of a bundle of links. All that crosses it shares its capacity.
struct Link {
  LinkType type = LinkType::pcie;
  double capacity = 0;

  bool operator==(const Link &) const = default;
};

struct Path {
  PathClass kind = PathClass::self;
  /// What it carries alone. A path to oneself has no links, and 0 here.
  double bandwidth = 0;
  double latency_us = 0;
  /// Indices into Plan::links, in the order crossed.
  std::vector<int> links;
  /// The GPU that has to pass the data on, where the hardware does not.
  int relay = none;
  /// The source can store straight into the target's memory. If not, and there is no relay, the
  /// data passes through host memory.
  bool peer_writes = true;

  bool operator==(const Path &) const = default;
};

/// A ring or a tree's chain. Each hop takes Plan::unrelayed().
struct Channel {
  /// Every GPU once. On one node a ring goes from the last back to the first. Across nodes it
  /// enters at the first and leaves from the last. A chain meets the network at its first.
  std::vector<int> gpus;
  /// Equal in all of a plan's rings, and in all its chains. An order repeats to carry more.
  double bandwidth = 0;
  /// The worst of its hops between GPUs.
  PathClass kind = PathClass::self;
  /// None on one node.
  int entry_nic = none;
  int exit_nic = none;

  bool operator==(const Channel &) const = default;
};

struct Abilities {
  /// A store of 128 bytes arrives whole on every unrelayed path, as LL128 needs.
  bool whole_lines = false;
  /// Every GPU can store into every other, with no relay and no host memory.
  bool peer_writes = false;
  /// Every pair's path is PathClass::linked.
  bool full_mesh = false;

  bool operator==(const Abilities &) const = default;
};

struct Plan {
  int gpus = 0;
  /// A machine with none is given one.
  int nics = 0;
  std::vector<Link> links;
  /// Each has from 1 to most_channels.
  std::vector<Channel> rings;
  std::vector<Channel> trees;
  /// What no rings over the same class of path can exceed together.
  double ring_bound = 0;
  Abilities abilities;

  /// By source, then target.
  std::vector<std::vector<Path>> paths;
  std::vector<std::vector<Path>> unrelayed_paths;
  /// By GPU, then NIC. Each includes the NIC's own link to the network.
  std::vector<std::vector<Path>> to_nic;
  std::vector<std::vector<Path>> from_nic;
  /// The NICs that each GPU uses for traffic outside the channels.
  std::vector<std::vector<int>> nics_of_gpu;

  /// The best way, which may need a relay.
  [[nodiscard]] const Path &path(int from, int to) const { return paths[from][to]; }
  /// The way that data takes when no other GPU's kernel helps.
  [[nodiscard]] const Path &unrelayed(int from, int to) const { return unrelayed_paths[from][to]; }

  bool operator==(const Plan &) const = default;
};

} // namespace gpuccl::topo
