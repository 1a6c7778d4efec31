// What this process knows of its machine: the user's files, hwloc's view, and recent plans.
// Thread-safe.
#pragma once

#include "plan/planner.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <list>

namespace gpuccl {

class TopologyCache {
public:
  /// Reads the files, and throws an Error if one is bad.
  explicit TopologyCache(const ProcessSettings &settings);

  [[nodiscard]] uint64_t schedules_digest() const {
    return scheduler_ ? scheduler_->fingerprint() : 0;
  }
  [[nodiscard]] uint64_t tuning_digest() const { return tuning_digest_; }

  [[nodiscard]] bool has_empty_schedule_folder() const {
    return scheduler_ && scheduler_->programs().empty();
  }
  /// Nothing if there is no tuning file, or a plan has taken a choice from it.
  std::optional<std::string> why_tuning_is_unused();

  /// Whether the user has asked for schedules, even where the cost model would not think of them.
  [[nodiscard]] bool wants_schedules(const Settings &settings, gpuccl_kind kind, int ranks) const;

  Wiring wiring_of(Device &device);
  /// For the ranks of one node, each with its wiring. Throws if the machine cannot be made out.
  topo::Plan plan_node(const Arrangement &arrangement, std::span<const Wiring> wirings,
                       Backend backend, bool several_nodes);
  /// With a plan that the ranks have settled on.
  std::shared_ptr<Planner> planner_for(const topo::Plan &plan, const Arrangement &arrangement,
                                       int rank, std::string_view gpu_model);
  /// For small calls across nodes, which must choose alike before any GPU is known.
  std::shared_ptr<Planner> planner_for(std::vector<int> nodes, int rank);

  /// Those of this process's GPU. Before it has one, ranks are taken to use the GPUs in order.
  topo::NearNics near_nics(Device *device, int local_rank);

private:
  struct Searched {
    Arrangement arrangement;
    bool several_nodes;
    topo::Plan plan;
  };

  topo::LocalMachine machine_for(const Arrangement &arrangement, std::span<const Wiring> wirings,
                                 Backend backend, bool several_nodes);

  std::string topology_;
  std::optional<topo::Machine> described_;
  std::optional<msccl::Scheduler> scheduler_;
  std::vector<planner::Tuned> tuned_;
  uint64_t tuning_digest_ = 0;

  std::mutex mutex_;
  bool tuning_has_fitted_ = false;
  std::optional<topo::Machine> found_;
  std::map<uint64_t, Wiring> wirings_;
  /// By the ranks of the fullest node.
  std::map<int, topo::Plan> map_plans_;
  /// The newest are first.
  std::list<Searched> plans_;
  std::list<std::shared_ptr<Planner>> planners_;
};

} // namespace gpuccl
