#include "topo/planner.hpp"

#include "topo/channels.hpp"
#include "topo/discovery.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

namespace gpuccl::topo {
namespace {

void check_choice(const Machine &machine, const std::vector<int> &gpus) {
  const std::set distinct(gpus.begin(), gpus.end());
  if (gpus.empty() || gpus.size() > most_gpus || distinct.size() != gpus.size() ||
      *distinct.begin() < 0 || *distinct.rbegin() >= static_cast<int>(machine.gpus.size())) {
    throw std::invalid_argument("a plan needs one or more of the machine's " +
                                std::to_string(machine.gpus.size()) + " GPUs, each named once");
  }
}

/// Gives pairs that have only PCIe the widest way through a common neighbour, if that is wider.
void add_relays(Plan &plan) {
  plan.paths = plan.unrelayed_paths;
  std::vector<int> relayed(plan.gpus);
  for (int from = 0; from < plan.gpus; ++from) {
    for (int to = 0; to < plan.gpus; ++to) {
      Path &best = plan.paths[from][to];
      for (int relay = 0; relay < plan.gpus; ++relay) {
        const Path &first = plan.unrelayed(from, relay);
        const Path &second = plan.unrelayed(relay, to);
        const double bandwidth = std::min(first.bandwidth, second.bandwidth);
        if (plan.unrelayed(from, to).kind <= PathClass::forwarded ||
            first.kind != PathClass::linked || second.kind != PathClass::linked ||
            bandwidth < best.bandwidth ||
            (bandwidth == best.bandwidth &&
             (best.relay == none || relayed[relay] >= relayed[best.relay]))) {
          continue;
        }
        best = {PathClass::forwarded, bandwidth, first.latency_us + second.latency_us,
                first.links,          relay,     false};
        best.links.insert(best.links.end(), second.links.begin(), second.links.end());
      }
      if (best.relay != none) {
        ++relayed[best.relay];
      }
    }
  }
}

Path reversed(Path path) {
  std::ranges::reverse(path.links);
  std::ranges::transform(path.links, path.links.begin(), reverse_of);
  return path;
}

std::vector<int> nearest_nics(const Graph &graph, int gpu, int nics) {
  std::map<PathClass, std::vector<int>> by_class;
  for (int nic = 0; nic < nics; ++nic) {
    by_class[graph.to_nic(gpu, nic).kind].push_back(nic);
  }
  return by_class.begin()->second;
}

/// Deals NICs out to the GPUs that have the same nearest ones. The deal starts at the first GPU's
/// place among all such GPUs, so that communicators of other GPUs get other NICs.
void spread_nics(const Machine &machine, const Graph &graph, const std::vector<int> &gpus,
                 Plan &plan) {
  std::vector<std::vector<int>> nearest(machine.gpus.size());
  for (int gpu = 0; gpu < static_cast<int>(machine.gpus.size()); ++gpu) {
    nearest[gpu] = nearest_nics(graph, gpu, plan.nics);
  }
  std::map<std::vector<int>, std::vector<int>> sharers;
  for (int index = 0; index < plan.gpus; ++index) {
    sharers[nearest[gpus[index]]].push_back(index);
  }
  plan.nics_of_gpu.resize(plan.gpus);
  for (const auto &[nics, group] : sharers) {
    const size_t start = std::count(nearest.begin(), nearest.begin() + gpus[group.front()], nics);
    for (size_t turn = 0; turn < std::max(nics.size(), group.size()); ++turn) {
      plan.nics_of_gpu[group[turn % group.size()]].push_back(nics[(start + turn) % nics.size()]);
    }
  }
}

/// Only NVLink from Volta on is known to keep a warp's 128-byte store whole.
Abilities abilities_of(const Machine &machine, const std::vector<int> &gpus, const Plan &plan) {
  Abilities abilities{true, true, true};
  for (int from = 0; from < plan.gpus; ++from) {
    const std::string &architecture = machine.gpus[gpus[from]].architecture;
    abilities.whole_lines &= architecture.starts_with("sm_") && !architecture.starts_with("sm_6");
    for (const Path &path : plan.unrelayed_paths[from]) {
      abilities.peer_writes &= path.peer_writes;
      abilities.full_mesh &= path.kind <= PathClass::linked;
    }
  }
  abilities.whole_lines &= abilities.full_mesh;
  return abilities;
}

} // namespace

Plan plan_node(const Machine &machine, const std::vector<int> &gpus, bool several_nodes) {
  check_choice(machine, gpus);
  Graph graph(machine);
  Plan plan;
  plan.gpus = static_cast<int>(gpus.size());
  plan.nics = static_cast<int>(machine.nics.size());
  for (const Edge &edge : graph.edges()) {
    plan.links.push_back(edge.link);
  }
  for (const int from : gpus) {
    std::vector<Path> &paths = plan.unrelayed_paths.emplace_back();
    for (const int to : gpus) {
      paths.push_back(graph.route(from, to));
    }
    plan.to_nic.emplace_back();
    plan.from_nic.emplace_back();
    for (int nic = 0; nic < plan.nics; ++nic) {
      plan.to_nic.back().push_back(graph.to_nic(from, nic));
      plan.from_nic.back().push_back(reversed(plan.to_nic.back().back()));
    }
  }
  add_relays(plan);
  spread_nics(machine, graph, gpus, plan);
  plan.abilities = abilities_of(machine, gpus, plan);
  // A NIC may deliver a write's bytes in any order.
  plan.abilities.whole_lines &= !several_nodes;
  find_channels(graph, gpus, several_nodes, plan);
  return plan;
}

Plan plan_node(const Machine &machine, bool several_nodes) {
  std::vector<int> gpus(machine.gpus.size());
  std::iota(gpus.begin(), gpus.end(), 0);
  return plan_node(machine, gpus, several_nodes);
}

Plan plan_by_map(int ranks_on_a_node) {
  constexpr double host_rate = 12.5; // About what one thread can copy.
  return plan_node(switched_machine(ranks_on_a_node, host_rate).machine, true);
}

NearNics near_nics(const Machine &machine, int gpu) {
  Plan plan;
  plan.gpus = static_cast<int>(machine.gpus.size());
  plan.nics = static_cast<int>(machine.nics.size());
  std::vector<int> gpus(plan.gpus);
  std::iota(gpus.begin(), gpus.end(), 0);
  const Graph graph(machine);
  spread_nics(machine, graph, gpus, plan);
  NearNics near;
  near.kind = graph.to_nic(gpu, plan.nics_of_gpu.at(gpu).front()).kind;
  for (const int nic : plan.nics_of_gpu.at(gpu)) {
    near.names.push_back(machine.nics[nic].name);
  }
  int device = machine.nics[plan.nics_of_gpu[gpu].front()].device;
  while (machine.devices[device].parent != none) {
    device = machine.devices[device].parent;
  }
  near.numa_node = machine.devices[device].id;
  return near;
}

} // namespace gpuccl::topo
