#pragma once

#include "device/device.hpp"
#include "topo/runtime_facts.hpp"

#include <span>

namespace gpuccl {

/// What those GPUs' own processes know of them, in the planner's terms.
inline topo::RuntimeFacts facts_of(std::span<const Wiring> gpus, Backend backend) {
  topo::RuntimeFacts facts;
  const auto link = backend == Backend::hip ? topo::LinkType::xgmi : topo::LinkType::nvlink;
  for (int from = 0; from < std::ssize(gpus); ++from) {
    const Wiring &gpu = gpus[from];
    facts.gpus.push_back({gpu.bus_id.data(), gpu.architecture.data(), gpu.switch_links});
    for (const Wiring::Neighbour &neighbour :
         std::span(gpu.neighbours).first(gpu.neighbour_count)) {
      for (int to = 0; to < std::ssize(gpus); ++to) {
        if (to != from && gpus[to].bus_id == neighbour.bus_id) {
          facts.pairs.push_back({from, to, neighbour.peer_access,
                                 neighbour.linked ? link : topo::LinkType::pcie, neighbour.hops,
                                 neighbour.links});
        }
      }
    }
  }
  return facts;
}

} // namespace gpuccl
