// Each process knows its own GPU's links, whichever others it can see. Together they know the node.
#pragma once

#include "device/device.hpp"
#include "topo/kfd.hpp"
#include "topo/runtime_facts.hpp"

#include <algorithm>
#include <span>

namespace gpuccl {

/// Adds what AMD's driver says to what the runtime does.
inline Wiring with_kfd_links(Wiring wiring, const std::filesystem::path &nodes = topo::kfd_nodes) {
  if (const auto node = topo::read_kfd_node(wiring.bus_id.data(), nodes)) {
    wiring.kfd_node = node->number;
    for (size_t index = 0; index < std::min(node->xgmi.size(), wiring.xgmi.size()); ++index) {
      const auto [to, hops, links] = node->xgmi[index];
      wiring.xgmi[index] = {static_cast<int16_t>(to), static_cast<uint8_t>(hops),
                            static_cast<uint8_t>(links)};
    }
  }
  return wiring;
}

/// What those GPUs' own processes know of them, in the planner's terms.
inline topo::RuntimeFacts facts_of(std::span<const Wiring> gpus, Backend backend) {
  topo::RuntimeFacts facts;
  const auto link = backend == Backend::hip ? topo::LinkType::xgmi : topo::LinkType::nvlink;
  for (int from = 0; from < std::ssize(gpus); ++from) {
    const Wiring &gpu = gpus[from];
    facts.gpus.push_back(
        {gpu.bus_id.data(), gpu.architecture.data(), gpu.switch_links, gpu.cpu_links});
    const auto neighbours = std::span(gpu.neighbours).first(gpu.neighbour_count);
    for (int to = 0; to < std::ssize(gpus); ++to) {
      const auto seen = std::ranges::find(neighbours, gpus[to].bus_id, &Wiring::Neighbour::bus_id);
      const auto *const listed =
          std::ranges::find(gpu.xgmi, gpus[to].kfd_node, &Wiring::Xgmi::kfd_node);
      const auto access = seen != neighbours.end() ? seen->peer_access : std::nullopt;
      if (to != from && listed != gpu.xgmi.end() && listed->hops > 0) {
        facts.pairs.push_back(
            {from, to, access, topo::LinkType::xgmi, listed->hops, listed->links});
      } else if (to != from && seen != neighbours.end()) {
        facts.pairs.push_back({from, to, access, seen->linked ? link : topo::LinkType::pcie,
                               seen->hops, seen->links});
      }
    }
  }
  return facts;
}

} // namespace gpuccl
