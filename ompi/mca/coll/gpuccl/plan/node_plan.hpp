// The choice that every rank makes alike from the offers of one call.
#pragma once

#include "connect/call_descriptor.hpp"
#include "plan/algorithms/servers.hpp"

namespace gpuccl {

/// How servers reach a buffer.
enum class Access : uint8_t {
  /// It has no bytes.
  none,
  /// Its owner is the only server.
  own,
  mapped,
  /// Its owner passes it through the arena, round by round.
  arena,
  /// Likewise, through the host window.
  window,
};

inline bool in_pieces(const RankShape &shapes) {
  return std::ranges::any_of(shapes, [](const BufferShape &shape) {
    return std::ranges::any_of(
        std::span(shape.table, shape.table != nullptr ? shape.blocks : 0),
        [](const BlockEntry &block) { return block.layout != BlockEntry::contiguous; });
  });
}

/// Keep one and choose into it again: like calls then cost no second choice.
struct NodePlan {
  /// A block's place in a passage is a multiple of this.
  static constexpr size_t granule = 256;

  enum class Way : uint8_t {
    stock,
    with_vote,
    /// Some GPU is new to this communicator. Vote again after a probe.
    probe,
    /// It may need connections, and there are none. Vote again once they are made.
    connect,
    /// Servers launch moves, and the hosts pace the rounds.
    pipeline,
    /// Every rank launches the all-pairs kernel.
    all_pairs,
    /// Every rank launches the executor.
    schedule,
  };

  /// Follow with choose() once all ranks' are in.
  void take_offer(int rank, const PostedDescriptor &posted) {
    settled_ = settled_ && offers[rank].offer.leads_the_same_way(posted.offer);
    offers[rank] = posted;
  }
  /// Throws if the ranks' calls do not fit together.
  void choose(const Node &node) {
    if (!settled_ || node_changes_ != node.changes) {
      settled_ = false;
      choose_anew(node);
      settled_ = true;
      node_changes_ = node.changes;
    }
  }

  [[nodiscard]] const CallDescriptor &offer(int rank) const { return offers[rank].offer; }
  [[nodiscard]] bool passes_through(int rank) const { return (passing_ranks >> rank & 1) != 0; }
  /// Only the servers of such a call have anything to bind.
  [[nodiscard]] bool all_mapped() const {
    return way == Way::pipeline && path.transports == zero_copy;
  }

  /// The ranks on that one's real GPU.
  [[nodiscard]] unsigned sharers_of(int rank) const;
  /// The launches of the all-pairs kernel that it takes, each with one block for a pair of ranks.
  [[nodiscard]] int all_pairs_rounds() const;
  /// Whether it may go through the pipeline with other calls, whatever its way would be alone.
  [[nodiscard]] bool may_share() const;

  std::vector<PostedDescriptor> offers;
  Way way = Way::stock;
  Path path;
  bool on_gpu = false;
  /// Copy engines pass device buffers through the window, and the CPUs serve.
  bool by_copy_engines = false;
  /// Every result is in plain memory of one real GPU.
  bool within_one_gpu = false;
  Servers servers;
  /// Of the longest transfer, and the most room that one buffer needs to pass in a single round.
  size_t longest_bytes = 0;
  size_t passage_bytes = 0;
  /// As bits: those whose own buffers are touched outside their default stream, and those that pass
  /// them.
  uint64_t exposed_ranks = 0;
  uint64_t passing_ranks = 0;
  std::array<std::array<Access, 2>, max_node_ranks> access;
  std::vector<RankShape> shapes;
  std::vector<Transfer> transfers;
  /// For the way `schedule`. All else stands as it would for the pipeline.
  NodeSchedule schedule;

private:
  void choose_anew(const Node &node);
  /// False if a receiver expects more than is sent, which only the stock component lets pass.
  bool list_transfers(const Node &node, bool in_place);
  void assign_servers(const Node &node);
  Way assign_access(const Node &node);
  void sum_up_access();
  [[nodiscard]] bool all_mappable() const;
  void weigh_copy_engines(const Node &node);
  [[nodiscard]] bool may_schedule(const Node &node) const;
  [[nodiscard]] std::optional<bool> schedule_in_place() const;

  [[nodiscard]] bool suits_all_pairs() const;
  void weigh_connections(const Node &node);

  bool settled_ = false;
  uint64_t node_changes_ = 0;
};

} // namespace gpuccl
