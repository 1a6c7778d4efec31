#include "plan/topology_cache.hpp"

#include "core/error.hpp"
#include "plan/schedule/digest.hpp"
#include "plan/wiring_facts.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

constexpr size_t most_recent = 16;

template <class Read>
void read_if_given(const char *parameter, const std::string &path, Read read) {
  try {
    if (!path.empty()) {
      read();
    }
  } catch (const FileError &error) {
    throw Error(gpuccl_bad_parameter,
                std::string("coll_gpuccl_") + parameter + ": " + error.what());
  }
}

/// For coll_gpuccl_layout without a file: GPUs that a switch joins, as in an 8 x H100 node.
topo::LocalMachine switched_machine(int gpus) {
  return topo::complete_machine({}, {std::vector<topo::GpuFacts>(gpus, {"", "sm_90", 18})});
}

/// Ranks must choose alike before they know each other's GPUs, and their nodes may differ. So every
/// node counts as that machine, with a NIC of 100 Gb/s for each GPU.
topo::Machine nominal_machine(int gpus) {
  constexpr double port_rate = 12.5;
  topo::Machine machine = switched_machine(gpus).machine;
  machine.nics.clear();
  for (const topo::Gpu &gpu : machine.gpus) {
    const int adapter =
        machine.add({topo::DeviceKind::adapter, "", machine.devices[gpu.device].parent});
    machine.nics.push_back({adapter, "", port_rate});
  }
  return machine;
}

} // namespace

TopologyCache::TopologyCache(const ProcessSettings &settings) : topology_(settings.topology) {
  read_if_given("topology", topology_, [&] { described_ = topo::read_machine(topology_); });
  read_if_given("schedules", settings.schedules, [&] { scheduler_.emplace(settings.schedules); });
  read_if_given("tuning", settings.tuning, [&] { tuned_ = planner::read_tuning(settings.tuning); });
  planner::Digest digest;
  for (const auto &[machine, kind, ranks, least_bytes, most_bytes, choice] : tuned_) {
    digest.add(std::hash<std::string>{}(machine), kind, ranks, least_bytes, most_bytes,
               algorithm_of(*choice.method), choice.protocol, choice.channels);
  }
  tuning_digest_ = digest.value();
}

bool TopologyCache::wants_schedules(const Settings &settings, gpuccl_kind kind, int ranks) const {
  if (ranks == 1 || !planner::has_schedules(kind)) {
    return false;
  }
  if (settings.algorithms[kind] != Algorithm::automatic) {
    return settings.algorithms[kind] >= Algorithm::first_method;
  }
  const auto fits = [&](const auto &entry) { return entry.kind == kind && entry.ranks == ranks; };
  return (settings.cpu_device && described_) || std::ranges::any_of(tuned_, fits) ||
         (scheduler_ && std::ranges::any_of(scheduler_->programs(), fits, &msccl::Program::shape));
}

Wiring TopologyCache::wiring_of(Device &device) {
  const std::lock_guard lock(mutex_);
  const DeviceFacts &facts = device.facts();
  if (!wirings_.contains(facts.identity)) {
    wirings_.emplace(facts.identity, device.runtime().wiring(facts.ordinal));
  }
  return wirings_.at(facts.identity);
}

topo::Plan TopologyCache::plan_for(const Arrangement &arrangement, std::span<const Wiring> wirings,
                                   Backend backend) {
  const planner::Placement placement = arrangement.placement();
  if (placement.nodes() > 1) {
    return topo::plan_node(nominal_machine(placement.gpus()), true);
  }
  std::vector<Wiring> of_gpus;
  topo::LocalMachine local;
  for (int gpu = 0; gpu < placement.gpus(); ++gpu) {
    const int rank = placement.on_gpu(0, gpu).front();
    of_gpus.push_back(wirings[rank]);
    local.gpus.push_back(static_cast<int>(arrangement.gpus[rank]));
  }
  if (arrangement.pretended && described_) {
    local.machine = *described_;
    if (std::ranges::max(local.gpus) >= std::ssize(local.machine.gpus)) {
      throw std::invalid_argument(topology_ + " has fewer GPUs than coll_gpuccl_layout");
    }
  } else if (arrangement.pretended || backend == Backend::cpu) {
    local = switched_machine(placement.gpus());
  } else {
    found_ = found_ ? std::move(found_) : topo::find_machine(topology_);
    local = topo::complete_machine(*found_, facts_of(of_gpus, backend));
  }

  // The probe outranks the runtime, which claims access where an IOMMU drops the writes.
  for (int from = 0; from < placement.ranks(); ++from) {
    for (int to = 0; to < placement.ranks(); ++to) {
      const std::pair pair{local.gpus[placement.seat(from).gpu],
                           local.gpus[placement.seat(to).gpu]};
      if (((arrangement.unreached[from] >> to | arrangement.unreached[to] >> from) & 1) != 0) {
        local.machine.no_peer_access.insert(pair);
      } else if (!arrangement.pretended) {
        local.machine.no_peer_access.erase(pair);
        local.machine.peer_access.insert(pair);
      }
    }
  }
  return topo::plan_node(local.machine, local.gpus, false);
}

std::shared_ptr<Planner> TopologyCache::planner_for(const Arrangement &arrangement, int rank,
                                                    std::span<const Wiring> wirings,
                                                    Backend backend) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(recent_, [&](const auto &planning) {
    return planning->rank == rank && planning->arrangement == arrangement;
  });
  if (known != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, known);
  } else {
    recent_.push_front(
        make_planner(plan_for(arrangement, wirings, backend), arrangement, rank, wirings));
    recent_.resize(std::min(recent_.size(), most_recent));
  }
  return recent_.front();
}

std::shared_ptr<Planner> TopologyCache::make_planner(topo::Plan plan,
                                                     const Arrangement &arrangement, int rank,
                                                     std::span<const Wiring> wirings) const {
  const bool on_one_node = arrangement.nodes.empty();
  return std::make_shared<Planner>(std::move(plan), arrangement, rank,
                                   on_one_node ? wirings[0].architecture.data() : "",
                                   scheduler_ && on_one_node ? &*scheduler_ : nullptr, tuned_);
}

topo::NearNics TopologyCache::near_nics(Device *device, int local_rank) {
  const std::vector<Wiring> own(device != nullptr ? 1 : 0,
                                device != nullptr ? wiring_of(*device) : Wiring{});
  const std::lock_guard lock(mutex_);
  found_ = found_ ? std::move(found_) : topo::find_machine(topology_);
  if (own.empty() && found_->gpus.empty()) {
    return {};
  }
  const topo::LocalMachine local =
      topo::complete_machine(*found_, device != nullptr ? facts_of(own, device->runtime().backend())
                                                        : topo::RuntimeFacts{});
  const int presumed = local_rank % static_cast<int>(local.machine.gpus.size());
  return topo::near_nics(local.machine, local.gpus.empty() ? presumed : local.gpus[0]);
}

} // namespace gpuccl
