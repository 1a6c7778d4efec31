#include "topo/runtime_facts.hpp"

#include "topo/gpu_models.hpp"
#include "topo/neighbours.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>

namespace gpuccl::topo {
namespace {

int place(Machine &machine, const GpuFacts &facts, const std::vector<int> &taken) {
  const std::string id = normal_bus_id(facts.bus_id);
  int device = machine.find(id);
  const int known = machine.gpu_on(device);
  if (known != none && std::ranges::count(taken, known) == 0) {
    return known;
  }
  if (known != none) {
    device = machine.add(machine.devices[device]);
  } else if (device == none || machine.devices[device].kind != DeviceKind::other) {
    device = machine.add({DeviceKind::gpu, id, machine.devices.empty() ? machine.cpu("0") : 0});
    machine.note("The topology lacks some GPUs, which are taken to be on the first CPU.");
  }
  machine.devices[device].kind = DeviceKind::gpu;
  machine.gpus.push_back({device});
  return static_cast<int>(machine.gpus.size()) - 1;
}

/// The runtime's word replaces the machine's for the pairs that it knows.
void add_bonds(Machine &machine, const RuntimeFacts &facts, const std::vector<int> &gpus) {
  std::map<std::pair<int, int>, PairFacts> pairs;
  for (const PairFacts &pair : facts.pairs) {
    const bool switched = facts.gpus[pair.from].switch_links > 0;
    if (pair.from != pair.to && !switched) {
      pairs.emplace(std::minmax(gpus[pair.from], gpus[pair.to]), pair);
    }
  }
  // A process that sees few GPUs cannot tell that their hop counts are too good to be true.
  const auto only_repeats = [&](const Bond &bond) {
    const auto found = pairs.find(std::minmax(bond.gpu, bond.peer));
    return found == pairs.end() ||
           (found->second.type == bond.type && found->second.hops == 1 && found->second.links == 0);
  };
  std::erase_if(machine.bonds, [&](const Bond &bond) { return !only_repeats(bond); });
  for (const Bond &bond : machine.bonds) {
    pairs.erase(std::minmax(bond.gpu, bond.peer));
  }

  const auto add_counted = [&](int gpu, int peer, LinkType type, int links) {
    machine.bonds.push_back(
        {gpu, peer, type, links, gpu_model(machine.gpus[gpu].architecture, type).rate});
  };
  std::vector<Neighbours> uncounted;
  for (const auto &[ends, pair] : pairs) {
    if (pair.type != LinkType::pcie && pair.hops == 1) {
      pair.links > 0 ? add_counted(ends.first, ends.second, pair.type, pair.links)
                     : uncounted.push_back({ends.first, ends.second, pair.type});
    }
  }
  bond_neighbours(machine, uncounted);
  for (size_t index = 0; index < gpus.size(); ++index) {
    if (const int links = facts.gpus[index].switch_links; links > 0) {
      add_counted(gpus[index], Bond::nvswitch, LinkType::nvlink, links);
    }
  }
}

} // namespace

std::vector<int> add_runtime_facts(Machine &machine, const RuntimeFacts &facts) {
  std::vector<int> gpus;
  for (const GpuFacts &gpu : facts.gpus) {
    gpus.push_back(place(machine, gpu, gpus));
    if (!gpu.architecture.empty()) {
      machine.gpus[gpus.back()].architecture = gpu.architecture;
    }
  }
  if (gpus.size() > most_gpus) {
    throw std::invalid_argument("a node can have at most " + std::to_string(most_gpus) + " GPUs");
  }
  for (const PairFacts &pair : facts.pairs) {
    (pair.peer_access ? machine.peer_access : machine.no_peer_access)
        .emplace(gpus.at(pair.from), gpus.at(pair.to));
  }
  if (!machine.bonds_counted) {
    add_bonds(machine, facts, gpus);
  }
  return gpus;
}

} // namespace gpuccl::topo
