// The plan for one arrangement of ranks on GPUs, and the schedules that this rank runs on
// it. Communicators of the same arrangement share one. Thread-safe.
#pragma once

#include "core/parameters.hpp"
#include "exec/schedule_program.hpp"
#include "plan/algorithms/chooser.hpp"
#include "plan/schedule/msccl_scheduler.hpp"

#include <map>
#include <mutex>

namespace gpuccl {

/// Equal on all ranks.
struct Arrangement {
  /// By rank: its GPU's name, and as bits the ranks whose memory it cannot write to.
  std::vector<uint64_t> gpus;
  std::vector<uint64_t> unreached;
  /// The GPUs are those of coll_gpuccl_layout.
  bool pretended = false;
  /// By rank, if there are several. Without `gpus`, each rank has a seat of its own there.
  std::vector<int> nodes{};
  /// Within a node, like `unreached`: those that it could write to, but reaches through the host.
  std::vector<uint64_t> distant{};

  bool operator==(const Arrangement &) const = default;
  /// Numbers each node's GPUs in the order of their first ranks.
  [[nodiscard]] planner::Placement placement() const;
};

struct Scheduled {
  std::shared_ptr<const ScheduleProgram> program;
  Algorithm algorithm = Algorithm::msccl;
  Protocol protocol = Protocol::simple;
  int channels = 0;
  /// Not the user's wish or a measurement, but the model's.
  bool predicted = false;
  bool same_bits = true;
};

class Planner {
public:
  /// Equal on all ranks.
  struct Request {
    gpuccl_kind kind;
    Reduction reduction;
    size_t block_bytes;
    int root;
    bool in_place;
    /// Peers could map the buffers.
    bool mapped = true;
    /// As in planner::Allowed.
    int spinning_blocks = 0;
  };

  /// The scheduler may be null, and must outlive this.
  Planner(topo::Plan plan, Arrangement arrangement, int rank, std::string_view gpu_model,
          const msccl::Scheduler *scheduler, std::span<const planner::Tuned> tuned);

  /// Nothing if the hand-fused kernels are to do it, or across nodes, an exchange.
  std::optional<Scheduled> choose(const Request &request, const Settings &settings);

  /// Across nodes: an Allreduce of one word, in place.
  const ScheduleProgram &vote_program();

  [[nodiscard]] bool is_tuned() const { return !tuned_.empty(); }

  const topo::Plan plan;
  const Arrangement arrangement;
  const int rank;
  const planner::Placement placement = arrangement.placement();
  /// The ranks on this node, in the order of their connections.
  const std::vector<int> mates;
  const std::string gpu_model;
  const std::string machine;

private:
  /// A method or an MSCCL program, and the rest of the task.
  using Key = std::tuple<const void *, gpuccl_kind, int, bool, int>;

  const planner::Chooser &chooser_for(const Request &request);
  std::optional<planner::Choice> ask_model(const Request &request, const Settings &settings);
  [[nodiscard]] std::optional<std::span<const int>> linkable() const;
  template <class MakePart>
  std::shared_ptr<const ScheduleProgram> program(const Key &key, MakePart make_part);

  std::vector<planner::Tuned> tuned_;
  planner::Chooser chooser_;
  msccl::Shortlist shortlist_;
  std::mutex mutex_;
  std::map<int, planner::Chooser> choosers_by_root_;
  std::optional<ScheduleProgram> vote_program_;
  std::map<Key, std::shared_ptr<const ScheduleProgram>> programs_;
};

} // namespace gpuccl
