// The ranks of a communicator that are on this node, once they have met. They hold the same values,
// mappings aside.
#pragma once

#include "connect/connections.hpp"
#include "core/error.hpp"
#include "core/process.hpp"
#include "core/signature.hpp"
#include "kernels/arithmetic/reductions.hpp"
#include "plan/algorithms/patterns.hpp"
#include "plan/schedule/transfer.hpp"
#include "transport/control_segment.hpp"

#include <vector>

namespace gpuccl {

struct Member {
  std::shared_ptr<const Peer> peer;
  /// In the communicator.
  int rank = 0;
  /// The GPU that coll_gpuccl_layout gives it.
  int layout_gpu = 0;
  /// The identity and the generation of its GPU that has been probed, or zero.
  uint64_t gpu = 0;
  uint16_t probed = 0;
  /// As bits: the ranks whose GPUs were in a probe with that.
  uint64_t probed_with = 0;
  /// As bits: the ranks whose GPUs do not take its writes.
  uint64_t unreached = 0;
  /// Where its last passages were: the slab's segment, if it has had one, and the window.
  std::optional<ExportSlot> segment{};
  uint8_t window = 0;
};

/// A schedule within a node.
struct NodeSchedule {
  Scheduled scheduled;
  SlotOptions slot_options;
  Path path;
};

struct Node {
  /// A call on a stream has no vote to tell whether its buffers are all registered. It is planned
  /// as if they were, so that those which are can be used in place.
  enum class Buffers : uint8_t { ordinary, mappable, on_stream };

  [[nodiscard]] int ranks() const { return static_cast<int>(members.size()); }
  [[nodiscard]] const Peer &peer(int member) const { return *members[member].peer; }
  /// As the program knows that member.
  [[nodiscard]] int program_rank(int member) const {
    return gpuccl_rank_in_whole(&mpi, members[member].rank);
  }
  /// Whether host buffers of any size go through the pipeline.
  [[nodiscard]] bool runs_host_in_kernels(gpuccl_kind kind) const {
    return settings.cpu_device || settings.algorithms[kind] != Algorithm::automatic;
  }
  [[nodiscard]] bool keeps_host_from_stock(gpuccl_kind kind, Reduction reduction) const {
    return runs_host_in_kernels(kind) || (settings.reproducible && reduces(kind)) ||
           !facts_of(reduction).pairwise;
  }
  [[nodiscard]] bool wants_schedules(gpuccl_kind kind) const {
    return process.topologies.wants_schedules(settings, kind, ranks());
  }
  /// For even blocks on the device, in any form of call. Nothing if it is to be `fused` or
  /// `direct`.
  [[nodiscard]] std::optional<NodeSchedule> schedule(const Connections &over,
                                                     const Signature &signature, bool in_place,
                                                     Buffers buffers) const;
  /// For connections among these ranks.
  [[nodiscard]] Connections::Request request_for(Connections::Use use, int own_rank,
                                                 uint32_t network_room) const;
  /// Takes the plain calls' connections further, which it makes if there are none. True once they
  /// are settled.
  bool connect(gpuccl_communicator &communicator, Gpu &gpu, uint32_t network_room);
  /// Steps down to the other transports. The rank that knows the cause says so.
  void lose(unsigned lost, bool knows_cause, const std::string &cause);

  /// Tells the others that this rank cannot go on, if there is a control segment.
  void post_failure(const Error &error);
  /// What any rank has posted.
  [[nodiscard]] std::optional<Error> failure() const {
    return control && control->failed()
               ? std::optional(
                     Error(static_cast<gpuccl_error>(control->failure_code()), control->failure()))
               : std::nullopt;
  }
  /// Says once that the forced algorithm cannot do some calls, if `speaker` is rank 0.
  void warn_of_unused(gpuccl_kind kind, int speaker) const;

  Process &process;
  const gpuccl_communicator &mpi;
  int rank = mpi.rank;
  uint64_t id = 0;
  Settings settings{};
  unsigned transports = zero_copy | arena | shm | executor;
  /// No rank has any that it does not reach, or that is distant. Otherwise only schedules can use
  /// peers' memory.
  bool meshed = true;
  /// All that have been probed, as coll_gpuccl_layout may pretend.
  bool on_one_gpu = false;
  /// For plain calls.
  std::unique_ptr<Connections> connections{};
  /// To `transports`, to what has been probed, and to the connections.
  uint64_t changes = 0;
  std::vector<Member> members{};
  std::optional<ControlSegment> control{};
  /// Passages that peers may still write to after a failure.
  std::vector<std::shared_ptr<const void>> abandoned{};
  /// Pipeline rounds of all calls so far.
  uint64_t rounds = first_generation;
};

} // namespace gpuccl
