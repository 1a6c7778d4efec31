// A machine's directed links, and the routes that its hardware takes over them.
#pragma once

#include "topo/machine.hpp"

#include <map>
#include <optional>

namespace gpuccl::topo {

struct Edge {
  int from;
  int to;
  Link link;
  /// The capacity of one of the bundle's links.
  double single;
  bool doubtful;
};

/// Edges come in pairs.
constexpr int reverse_of(int edge) { return edge ^ 1; }

/// The vertices are the machine's devices, the NVSwitch, the network, and one for each GPU that is
/// a partition.
class Graph {
public:
  /// The machine must outlive it.
  explicit Graph(const Machine &machine);

  [[nodiscard]] const std::vector<Edge> &edges() const { return edges_; }
  [[nodiscard]] int nvswitch() const { return static_cast<int>(machine_.devices.size()); }
  [[nodiscard]] int network() const { return nvswitch() + 1; }
  [[nodiscard]] int vertices() const {
    return network() + 1 + static_cast<int>(machine_.gpus.size());
  }
  [[nodiscard]] int device_of(int gpu) const { return machine_.gpus[gpu].device; }
  [[nodiscard]] int vertex_of(int gpu) const {
    return inner_[gpu] == none ? device_of(gpu) : edges_[inner_[gpu]].from;
  }

  /// The way of a store from one of the machine's GPUs to another. Where xGMI has equal ways, it
  /// takes the one that earlier calls have used least.
  Path route(int from, int to);
  [[nodiscard]] Path to_nic(int gpu, int nic) const;

private:
  /// Adds the way within the package for each end that is a partition. `to` may be none.
  [[nodiscard]] Path with_ends(Path path, int from, int to) const;
  int connect(int from, int to, LinkType type, int count, double rate, bool doubtful = false);
  [[nodiscard]] Path priced(PathClass kind, std::vector<int> links) const;
  [[nodiscard]] std::optional<Path> over_bonds(int from, int to);
  [[nodiscard]] std::vector<int> over_xgmi(int from, int to) const;
  [[nodiscard]] Path over_pcie(int from, int to, bool through_host) const;

  const Machine &machine_;
  std::vector<Edge> edges_;
  std::vector<int> uplink_;
  std::vector<int> port_;
  /// By GPU: the edge from a partition to its device, or none.
  std::vector<int> inner_;
  /// Bonds and sockets, by their ends.
  std::map<std::pair<int, int>, int> between_;
  std::vector<std::vector<int>> xgmi_from_;
  std::vector<int> routes_over_;
};

} // namespace gpuccl::topo
