#include "topo/graph.hpp"

#include "topo/gpu_models.hpp"

#include <algorithm>
#include <limits>

namespace gpuccl::topo {
namespace {

/// No format gives this. It is two PCIe 3 links, near the rate of one UPI or Infinity Fabric pair.
constexpr double socket_rate = 32;
/// Within a package, as AMD's driver gives it for the MI300.
constexpr double package_rate = 819.2;

} // namespace

Graph::Graph(const Machine &machine) : machine_(machine), xgmi_from_(vertices()) {
  std::vector<int> cpus;
  for (const Device &device : machine.devices) {
    const int index = static_cast<int>(uplink_.size());
    if (device.parent != none) {
      uplink_.push_back(connect(index, device.parent, device.uplink_type, 1, device.uplink_rate));
      continue;
    }
    uplink_.push_back(none);
    for (const int other : cpus) {
      connect(other, index, LinkType::socket, 1, socket_rate);
    }
    cpus.push_back(index);
  }
  for (const Bond &bond : machine.bonds) {
    const int from = device_of(bond.gpu);
    const int to = bond.peer == Bond::nvswitch ? nvswitch() : device_of(bond.peer);
    const int edge = connect(from, to, bond.type, bond.count, bond.rate, bond.doubtful);
    if (bond.type == LinkType::xgmi) {
      xgmi_from_[from].push_back(edge);
      xgmi_from_[to].push_back(reverse_of(edge));
    }
  }
  for (const Nic &nic : machine.nics) {
    port_.push_back(connect(nic.device, network(), LinkType::network, 1, nic.rate));
  }
  for (int gpu = 0; gpu < std::ssize(machine.gpus); ++gpu) {
    const std::string &architecture = machine.gpus[gpu].architecture;
    const LinkType type = architecture.starts_with("sm_") ? LinkType::nvlink : LinkType::xgmi;
    // As a bundle, since no channel is wider than the widest single link.
    const double rate = gpu_model(architecture, type).rate;
    inner_.push_back(machine.is_partition(gpu)
                         ? connect(network() + 1 + gpu, device_of(gpu), type,
                                   static_cast<int>(package_rate / rate), rate)
                         : none);
  }
  routes_over_.resize(edges_.size());
}

int Graph::connect(int from, int to, LinkType type, int count, double rate, bool doubtful) {
  const int edge = static_cast<int>(edges_.size());
  const double single = rate * traits_of(type).efficiency;
  edges_.push_back({from, to, {type, count * single}, single, doubtful});
  edges_.push_back({to, from, {type, count * single}, single, doubtful});
  between_[{from, to}] = edge;
  between_[{to, from}] = reverse_of(edge);
  return edge;
}

Path Graph::priced(PathClass kind, std::vector<int> links) const {
  Path path{kind, std::numeric_limits<double>::max(), 0, std::move(links)};
  for (const int edge : path.links) {
    const Link &link = edges_[edge].link;
    const double latency = traits_of(link.type).latency_us;
    path.bandwidth = std::min(path.bandwidth, link.capacity);
    path.latency_us = kind == PathClass::forwarded ? path.latency_us + latency
                                                   : std::max(path.latency_us, latency);
  }
  return path;
}

Path Graph::with_ends(Path path, int from, int to) const {
  if (inner_[from] != none) {
    path.links.insert(path.links.begin(), inner_[from]);
  }
  if (to != none && inner_[to] != none) {
    path.links.push_back(reverse_of(inner_[to]));
  }
  return path;
}

Path Graph::route(int from, int to) {
  if (from == to) {
    return {};
  }
  const bool refused = machine_.no_peer_access.contains({from, to});
  if (!refused && device_of(from) == device_of(to)) {
    return priced(PathClass::linked, with_ends({}, from, to).links);
  }
  if (auto path = refused ? std::nullopt : over_bonds(device_of(from), device_of(to))) {
    return with_ends(*path, from, to);
  }
  Path path = over_pcie(device_of(from), device_of(to), refused);
  // Few CPUs pass peer writes on to another socket, so that takes the runtime's word.
  path.peer_writes =
      !refused && (path.kind != PathClass::sockets || machine_.peer_access.contains({from, to}));
  return with_ends(path, from, to);
}

std::optional<Path> Graph::over_bonds(int from, int to) {
  if (const auto bond = between_.find({from, to}); bond != between_.end()) {
    ++routes_over_[bond->second];
    return priced(edges_[bond->second].doubtful ? PathClass::forwarded : PathClass::linked,
                  {bond->second});
  }
  const auto up = between_.find({from, nvswitch()});
  const auto down = between_.find({nvswitch(), to});
  if (up != between_.end() && down != between_.end()) {
    return priced(PathClass::linked, {up->second, down->second});
  }
  // AMD's GPUs forward each other's traffic. NVIDIA's do not.
  std::vector<int> links = over_xgmi(from, to);
  for (const int edge : links) {
    ++routes_over_[edge];
  }
  return links.empty() ? std::nullopt : std::optional(priced(PathClass::forwarded, links));
}

std::vector<int> Graph::over_xgmi(int from, int to) const {
  struct Reached {
    int hops = none;
    double crowding = 0;
    int edge = none;
  };
  std::vector<Reached> reached(vertices());
  reached[from].hops = 0;
  std::vector<int> queue{from};
  for (size_t next = 0; next < queue.size() && queue[next] != to; ++next) {
    const Reached here = reached[queue[next]];
    for (const int edge : xgmi_from_[queue[next]]) {
      const Reached way{here.hops + 1,
                        here.crowding + (routes_over_[edge] + 1) / edges_[edge].link.capacity,
                        edge};
      Reached &there = reached[edges_[edge].to];
      if (there.hops == none) {
        queue.push_back(edges_[edge].to);
        there = way;
      } else if (there.hops == way.hops && way.crowding < there.crowding) {
        there = way;
      }
    }
  }
  std::vector<int> links;
  for (int at = to; reached[at].edge != none; at = edges_[reached[at].edge].from) {
    links.insert(links.begin(), reached[at].edge);
  }
  return links;
}

Path Graph::over_pcie(int from, int to, bool through_host) const {
  const auto climb = [&](int at) {
    std::vector<int> links;
    for (; uplink_[at] != none; at = machine_.devices[at].parent) {
      links.push_back(uplink_[at]);
    }
    return links;
  };
  std::vector<int> links = climb(from);
  std::vector<int> down = climb(to);
  const int near_cpu = edges_[links.back()].to;
  const int far_cpu = edges_[down.back()].to;
  PathClass kind = PathClass::host_bridge;
  if (near_cpu != far_cpu) {
    kind = PathClass::sockets;
    links.push_back(between_.at({near_cpu, far_cpu}));
  }
  while (!through_host && !links.empty() && !down.empty() && links.back() == down.back()) {
    links.pop_back();
    down.pop_back();
    kind = links.size() + down.size() <= 2 ? PathClass::pcie_switch : PathClass::pcie_switches;
  }
  std::transform(down.rbegin(), down.rend(), std::back_inserter(links), reverse_of);
  return priced(kind, std::move(links));
}

Path Graph::to_nic(int gpu, int nic) const {
  const Nic &port = machine_.nics[nic];
  Path path = over_pcie(device_of(gpu), port.device, !port.gpu_direct);
  path.links.push_back(port_[nic]);
  path = priced(path.kind, path.links);
  path.peer_writes = port.gpu_direct;
  return with_ends(path, gpu, none);
}

} // namespace gpuccl::topo
