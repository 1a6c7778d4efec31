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

/// Puts the entry that `matches` first, or else a new one.
template <class Entry, class Matches, class Make>
const Entry &recall(std::list<Entry> &recent, Matches matches, Make make) {
  if (const auto known = std::ranges::find_if(recent, matches); known != recent.end()) {
    recent.splice(recent.begin(), recent, known);
  } else {
    recent.push_front(make());
  }
  if (recent.size() > most_recent) {
    recent.pop_back();
  }
  return recent.front();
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

std::optional<std::string> TopologyCache::why_tuning_is_unused() {
  const std::lock_guard lock(mutex_);
  if (tuned_.empty() || tuning_has_fitted_) {
    return {};
  }
  for (const std::shared_ptr<Planner> &known : planners_) {
    if (std::ranges::count(tuned_, known->placement.ranks(), &planner::Tuned::ranks) > 0) {
      return "its choices are for other machines than this one, which is " + known->machine;
    }
  }
  return "its choices are for other calls or numbers of ranks than this job's";
}

Wiring TopologyCache::wiring_of(Device &device) {
  const std::lock_guard lock(mutex_);
  const DeviceFacts &facts = device.facts();
  if (!wirings_.contains(facts.identity)) {
    wirings_.emplace(facts.identity, with_kfd_links(device.runtime().wiring(facts.ordinal)));
  }
  return wirings_.at(facts.identity);
}

topo::LocalMachine TopologyCache::machine_for(const Arrangement &arrangement,
                                              std::span<const Wiring> wirings, Backend backend,
                                              bool several_nodes) {
  const planner::Placement placement = arrangement.placement();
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
    constexpr double nic_rate = 50;
    local = topo::switched_machine(placement.gpus(), several_nodes ? nic_rate : 0);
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
  return local;
}

topo::Plan TopologyCache::plan_node(const Arrangement &arrangement, std::span<const Wiring> wirings,
                                    Backend backend, bool several_nodes) {
  const std::lock_guard lock(mutex_);
  const auto matches = [&](const Searched &known) {
    return known.arrangement == arrangement && known.several_nodes == several_nodes;
  };
  const auto search = [&] {
    const topo::LocalMachine local = machine_for(arrangement, wirings, backend, several_nodes);
    return Searched{arrangement, several_nodes,
                    topo::plan_node(local.machine, local.gpus, several_nodes)};
  };
  return recall(plans_, matches, search).plan;
}

std::shared_ptr<Planner> TopologyCache::planner_for(const topo::Plan &plan,
                                                    const Arrangement &arrangement, int rank,
                                                    std::string_view gpu_model) {
  const std::lock_guard lock(mutex_);
  const auto matches = [&](const std::shared_ptr<Planner> &known) {
    return known->rank == rank && known->arrangement == arrangement &&
           known->gpu_model == gpu_model && known->plan == plan;
  };

  return recall(planners_, matches, [&] {
    auto made = std::make_shared<Planner>(plan, arrangement, rank, gpu_model,
                                          scheduler_ ? &*scheduler_ : nullptr, tuned_);
    tuning_has_fitted_ |= made->is_tuned();
    return made;
  });
}

std::shared_ptr<Planner> TopologyCache::planner_for(std::vector<int> nodes, int rank) {
  const Arrangement map{.gpus = {}, .unreached = {}, .nodes = std::move(nodes)};
  const int seats = map.placement().gpus();
  std::unique_lock lock(mutex_);
  const auto known = map_plans_.find(seats);
  const topo::Plan &plan =
      known != map_plans_.end() ? known->second : map_plans_[seats] = topo::plan_by_map(seats);
  lock.unlock();
  return planner_for(plan, map, rank, "");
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
