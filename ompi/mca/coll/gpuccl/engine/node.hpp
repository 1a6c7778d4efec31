// The ranks of a communicator that are on this node, once they have met. They hold the same values,
// mappings aside.
#pragma once

#include "algorithms/patterns.hpp"
#include "engine/error.hpp"
#include "engine/process.hpp"
#include "kernels/reductions.hpp"
#include "schedule/transfer.hpp"
#include "transport/board.hpp"

#include <vector>

namespace gpuccl {

struct Member {
  std::shared_ptr<const Peer> peer;
  /// The GPU that coll_gpuccl_layout gives it.
  int layout_gpu = 0;
  /// The identity and the generation of its GPU that has been probed, or zero.
  uint64_t gpu = 0;
  uint16_t probed = 0;
  /// As bits: the ranks whose GPUs were in a probe with that.
  uint64_t probed_with = 0;
  /// As bits: the ranks whose GPUs do not take its writes.
  uint64_t unreached = 0;
};

struct Node {
  [[nodiscard]] int ranks() const { return static_cast<int>(members.size()); }
  [[nodiscard]] const Peer &peer(int member) const { return *members[member].peer; }
  /// Whether host buffers of any size go through the pipeline.
  [[nodiscard]] bool runs_host_in_kernels(gpuccl_kind kind) const {
    return settings.cpu_device || settings.algorithms[kind] != Algorithm::automatic;
  }
  [[nodiscard]] bool keeps_host_from_stock(gpuccl_kind kind, Reduction reduction) const {
    return runs_host_in_kernels(kind) || (settings.reproducible && reduces(kind)) ||
           !facts_of(reduction).pairwise;
  }
  /// Whether the user has asked for schedules, even where the cost model would not think of them.
  [[nodiscard]] bool wants_schedules(gpuccl_kind kind) const {
    const Algorithm algorithm = settings.algorithms[kind];
    return ranks() > 1 && planner::has_schedules(kind) &&
           (algorithm >= Algorithm::first_method ||
            (algorithm == Algorithm::automatic &&
             (process.atlas.speaks_of(kind, ranks()) ||
              (settings.cpu_device && process.atlas.has_topology()))));
  }
  /// Steps down to the other transports. The rank that knows the cause says so.
  void lose(unsigned lost, bool knows_cause, const std::string &cause);

  /// Tells the others that this rank cannot go on, if there is a board.
  void post_failure(const Error &error);
  /// What any rank has posted.
  [[nodiscard]] std::optional<Error> failure() const {
    return board && board->failed()
               ? std::optional(
                     Error(static_cast<gpuccl_error>(board->failure_code()), board->failure()))
               : std::nullopt;
  }
  /// Says once that the forced algorithm cannot do some calls, if `speaker` is rank 0.
  void warn_of_unused(gpuccl_kind kind, int speaker) const;

  Process &process;
  int rank;
  uint64_t id = 0;
  Settings settings{};
  unsigned transports = zero_copy | arena | shm | executor;
  /// No rank has any that it does not reach. Otherwise only schedules can use peers' memory.
  bool meshed = true;
  /// All that have been probed, as coll_gpuccl_layout may pretend.
  bool on_one_gpu = false;
  std::shared_ptr<Planning> planning{};
  /// To `transports`, to what has been probed, and to the plan.
  uint64_t changes = 0;
  std::vector<Member> members{};
  std::optional<Board> board{};
  /// Pipeline rounds of all calls so far.
  uint64_t rounds = first_generation;
};

} // namespace gpuccl
