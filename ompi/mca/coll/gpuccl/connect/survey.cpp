#include "connect/survey.hpp"

namespace gpuccl {
namespace {

bool has_amd_cpu() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

/// The same as NCCL's and RCCL's.
topo::PathClass usual_peer_level(const gpuccl_host &host, Backend backend, bool pretended) {
  const bool trusted = backend == Backend::hip || host.local_size <= 2;
  return !pretended && trusted && has_amd_cpu() ? topo::PathClass::sockets
                                                : topo::PathClass::pcie_switches;
}

} // namespace

Survey survey(Process &process, const Settings &settings, Backend backend,
              std::vector<uint64_t> gpus, std::span<const Wiring> wirings, int own,
              bool several_nodes) {
  const Arrangement node{std::move(gpus), std::vector<uint64_t>(wirings.size()),
                         settings.layout.nodes > 0};
  topo::Plan plan;
  try {
    plan = process.topologies.plan_node(node, wirings, backend, several_nodes);
  } catch (const std::exception &) {
    return {}; // The search for channels says why.
  }
  const topo::PathClass level =
      settings.peer_level.value_or(usual_peer_level(process.host, backend, node.pretended));
  const planner::Placement placement = node.placement();
  Survey found;
  for (int peer = 0; peer < placement.ranks(); ++peer) {
    const topo::Path &path = plan.unrelayed(placement.seat(own).gpu, placement.seat(peer).gpu);
    found.distant |= uint64_t{path.kind > level} << peer;
    found.over_pcie |= uint64_t{path.kind > topo::PathClass::forwarded} << peer;
    found.bandwidth = std::max(found.bandwidth, path.bandwidth);
  }
  return found;
}

} // namespace gpuccl
