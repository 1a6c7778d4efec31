// xGMI links, from the topology that AMD's driver keeps in sysfs. No variable filters that. A
// cgroup that hides a GPU makes its node unreadable, so each process reads only the node of its
// own.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace gpuccl::topo {

constexpr const char *kfd_nodes = "/sys/class/kfd/kfd/topology/nodes";

struct KfdLink {
  int node = 0;
  int hops = 1;
  /// Parallel links between neighbours. 0 if the driver does not count them.
  int links = 0;
};

struct KfdNode {
  int number = 0;
  std::vector<KfdLink> xgmi;
};

/// The GPU at that bus id, or its first partition that can be read. They all have its links.
std::optional<KfdNode> read_kfd_node(std::string_view bus_id, const std::filesystem::path &nodes);

} // namespace gpuccl::topo
