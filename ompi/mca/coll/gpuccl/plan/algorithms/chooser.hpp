// The cost model of one communicator: it prices every algorithm, protocol and number of channels on
// the plan's links, and takes the quickest. It is equal on all ranks, and threads may share it.
#pragma once

#include "plan/algorithms/tuning.hpp"
#include "plan/schedule/price.hpp"

namespace gpuccl::planner {

/// Equal on all ranks.
struct Allowed {
  /// If set, no other method, or no other protocol.
  const Method *only = nullptr;
  std::optional<Protocol> protocol{};
  /// Reductions must go in rank order.
  bool rank_order = false;
  /// What the executor can hold.
  int most_lanes = INT32_MAX;
  bool in_place = false;
  /// Peers can map the buffers. If not, the hand-fused kernels go through the arena.
  bool mapped = true;
  /// For a call on a stream within a node: the blocks among which its lanes take turns.
  int spinning_blocks = 0;
};

class Chooser {
public:
  /// It follows the first of `tuned` that suits a call, and keeps no reference.
  /// Throws std::invalid_argument if the placement does not fit the plan.
  Chooser(const topo::Plan &plan, const Placement &placement, std::span<const Tuned> tuned = {},
          int root = 0);

  /// If so, another root needs a Chooser of its own, which has only the collectives with a root.
  [[nodiscard]] bool minds_root() const { return minds_root_; }

  /// `block_bytes` is what MPI's count stands for. Nothing, if no allowed method can do it.
  [[nodiscard]] std::optional<Choice> choose(gpuccl_kind kind, size_t block_bytes,
                                             const Allowed &allowed = {}) const;
  /// All that the model would weigh, with the quickest first.
  [[nodiscard]] std::vector<Choice> candidates(gpuccl_kind kind, size_t block_bytes,
                                               const Allowed &allowed = {}) const;

private:
  struct Option {
    Protocol protocol;
    int channels;
    int lanes;
    bool in_place_too;
    Price mapped;
    Price unmapped;
    /// For a shorter block, the model takes fewer channels.
    double least_bytes = 0;

    [[nodiscard]] bool is(const Allowed &allowed) const;
  };
  struct Family {
    const Method *method;
    std::vector<Option> options;
  };
  struct Override {
    Tuned entry;
    Option option;
  };

  static std::vector<Option> options_for(const Method &method, const Task &task,
                                         std::span<const int> nodes);
  template <class Visit>
  void weigh(gpuccl_kind kind, size_t block_bytes, const Allowed &allowed, Visit visit) const;

  bool minds_root_;
  std::array<std::vector<Family>, gpuccl_kinds> families_;
  std::array<std::vector<Override>, gpuccl_kinds> overrides_;
};

} // namespace gpuccl::planner
