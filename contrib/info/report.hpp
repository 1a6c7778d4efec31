// All that gpuccl-info finds out, before it becomes text, JSON or a picture.
#pragma once

#include "contrib/info/options.hpp"
#include "plan/algorithms/choice.hpp"
#include "topo/double_tree.hpp"
#include "topo/runtime_facts.hpp"

namespace info {

namespace planner = gpuccl::planner;
namespace topo = gpuccl::topo;

struct BackEnd {
  std::string name;
  /// Why it cannot be used. Empty if it can.
  std::string problem{};
  std::vector<std::string> devices{};
};

struct OpenMpi {
  /// Such as "Open MPI v4.1.4".
  std::string version;
  bool finds_gpuccl = false;
  bool cuda_aware = false;
  bool rocm_aware = false;
};

/// What one of a job's ranks has, and what a real Allreduce took there.
struct JobRank {
  std::string host;
  std::string bus_id;
  int visible_gpus = 0;
  /// In the report line's words. Empty if gpuccl is off.
  std::string small_path;
  std::string large_path;
  /// Empty if the call needed none.
  std::string plan;
};

struct Job {
  OpenMpi open_mpi;
  std::vector<JobRank> ranks;
  int nodes = 1;
  /// The GPUs of rank 0's node, each as its own rank knows it.
  topo::RuntimeFacts facts;
  /// coll_gpuccl_topology.
  std::string topology;
};

struct Prediction {
  gpuccl_kind kind;
  /// What MPI's count stands for.
  size_t block_bytes;
  planner::Choice choice;
  /// In GB/s, by the rule of nccl-tests.
  double bus_bandwidth;
  /// It goes through a window of peers, with no schedule.
  bool is_exchange;
};

/// One rank's share of the largest Allreduce that runs as a schedule.
struct RankPart {
  int rank = 0;
  int node = 0;
  std::array<topo::TreeNode, 2> trees;
  planner::Choice choice;
  size_t lanes = 0;
  size_t steps = 0;
};

struct Report {
  topo::Machine machine;
  /// The machine's number for each of the plan's GPUs. If there is none, there is no plan.
  std::vector<int> gpus;
  int nodes = 1;
  topo::Plan plan;
  std::vector<Prediction> predictions;
  std::optional<RankPart> part;
  /// The rest is only for the machine that it runs on.
  OpenMpi open_mpi;
  /// Empty unless a launcher started it.
  std::vector<JobRank> ranks;
  std::vector<BackEnd> back_ends;
  std::vector<std::string> slowdowns;

  /// A channel's GPUs, as the machine numbers them.
  [[nodiscard]] std::vector<int> order_of(const topo::Channel &channel) const;
  [[nodiscard]] const std::string &bus_id_of(int gpu) const;
  /// Its NUMA number.
  [[nodiscard]] const std::string &cpu_above(int device) const;
};

Report make_report(const Options &options, const std::optional<Job> &job);

double total_bandwidth(const std::vector<topo::Channel> &channels);

} // namespace info
