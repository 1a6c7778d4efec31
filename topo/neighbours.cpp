#include "topo/neighbours.hpp"

#include "topo/gpu_models.hpp"

#include <algorithm>

namespace gpuccl::topo {
namespace {

constexpr int links_within_package = 4;

/// Partitions of one MI300 share a package too, but only MI250's dies are known to be so bonded.
bool twins(const Gpu &one, const Gpu &other) {
  return one.architecture.starts_with("gfx90a") && !one.package.empty() &&
         one.package == other.package;
}

} // namespace

void bond_neighbours(Machine &machine, const std::vector<Neighbours> &pairs) {
  std::vector<int> peers(machine.gpus.size());
  for (const Neighbours &pair : pairs) {
    ++peers[pair.gpu];
    ++peers[pair.peer];
  }
  std::set<int> switched;
  for (const auto &[gpu, peer, type] : pairs) {
    const GpuModel model = gpu_model(machine.gpus[gpu].architecture, type);
    const int claimed = std::max(peers[gpu], peers[peer]);
    Bond bond{gpu, peer, type, 1, model.rate};
    machine.note(
        "The links between GPUs were not counted, so their number is taken from the architecture.");
    if (type == LinkType::nvlink && claimed > model.most_peers) {
      switched.insert({gpu, peer});
      continue;
    }
    if (type == LinkType::nvlink) {
      bond.count = model.ports / claimed;
    } else if (twins(machine.gpus[gpu], machine.gpus[peer])) {
      bond.count = links_within_package;
    } else if (claimed > model.most_peers) {
      bond.rate *= (model.most_peers - 1.0) / (claimed - 1);
      bond.doubtful = true;
      machine.note("The xGMI matrix gives GPUs more neighbours than they have links for, so the "
                   "wiring is not known. A file in RCCL's format would give better rings.");
    }
    machine.bonds.push_back(bond);
  }
  for (const int gpu : switched) {
    const GpuModel model = gpu_model(machine.gpus[gpu].architecture, LinkType::nvlink);
    machine.bonds.push_back({gpu, Bond::nvswitch, LinkType::nvlink, model.ports, model.rate});
  }
}

} // namespace gpuccl::topo
