#include "topo/runtime_facts.hpp"

#include "topo/gpu_models.hpp"
#include "topo/neighbours.hpp"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

namespace gpuccl::topo {
namespace {

int place(Machine &machine, const GpuFacts &facts, const std::vector<int> &taken) {
  std::string id = normal_bus_id(facts.bus_id);
  // AMD gives each partition a PCI function that does not exist.
  id = machine.gpu_on(machine.find(id)) == none ? card_of(id) : id;
  int device = machine.find(id);
  for (int gpu = 0; gpu < std::ssize(machine.gpus); ++gpu) {
    if (machine.gpus[gpu].device == device && std::ranges::count(taken, gpu) == 0) {
      return gpu;
    }
  }
  if (device == none ||
      (machine.devices[device].kind != DeviceKind::other && machine.gpu_on(device) == none)) {
    device = machine.add({DeviceKind::gpu, id, machine.devices.empty() ? machine.cpu("0") : 0});
    machine.note("The topology lacks some GPUs, which are taken to be on the first CPU.");
  }
  machine.devices[device].kind = DeviceKind::gpu;
  machine.gpus.push_back({device});
  return static_cast<int>(machine.gpus.size()) - 1;
}

/// Whether xGMI leads from one to the other, over any number of the machine's bonds.
bool are_joined(const Machine &machine, int gpu, int peer) {
  std::set reached{gpu};
  for (size_t before = 0; std::exchange(before, reached.size()) < reached.size();) {
    for (const Bond &bond : machine.bonds) {
      if (reached.contains(bond.gpu) || reached.contains(bond.peer)) {
        reached.insert({bond.gpu, bond.peer});
      }
    }
  }
  return reached.contains(peer);
}

/// The runtime's word replaces the machine's for the pairs that it knows.
void add_bonds(Machine &machine, const RuntimeFacts &facts, std::vector<int> gpus) {
  for (int &gpu : gpus) {
    gpu = machine.gpu_on(machine.gpus[gpu].device);
  }
  std::map<std::pair<int, int>, PairFacts> pairs;
  for (const PairFacts &pair : facts.pairs) {
    const bool switched = facts.gpus[pair.from].switch_links > 0;
    if (gpus[pair.from] != gpus[pair.to] && !switched) {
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
  for (const auto &[ends, pair] : pairs) {
    if (pair.type == LinkType::xgmi && pair.hops > 1 &&
        !are_joined(machine, ends.first, ends.second)) {
      add_counted(ends.first, ends.second, pair.type, 1);
      machine.bonds.back().doubtful = true;
      machine.note("Where xGMI passes GPUs that are not in use, it is taken to have one link.");
    }
  }
  for (size_t index = 0; index < gpus.size(); ++index) {
    const GpuFacts &gpu = facts.gpus[index];
    if (gpu.switch_links > 0 && std::ranges::find(gpus, gpus[index]) == gpus.begin() + index) {
      add_counted(gpus[index], Bond::nvswitch, LinkType::nvlink, gpu.switch_links);
    }
    if (gpu.cpu_links > 0) {
      machine.bond_to_cpu(gpus[index],
                          gpu.cpu_links * gpu_model(gpu.architecture, LinkType::nvlink).rate,
                          LinkType::nvlink);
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
    if (pair.peer_access) {
      (*pair.peer_access ? machine.peer_access : machine.no_peer_access)
          .emplace(gpus.at(pair.from), gpus.at(pair.to));
    }
  }
  if (!machine.bonds_counted) {
    add_bonds(machine, facts, gpus);
  }
  return gpus;
}

} // namespace gpuccl::topo
