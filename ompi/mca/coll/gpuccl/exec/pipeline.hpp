// Runs `fused` and `direct`, with no kernel that waits. Buffers that servers cannot map go through
// their owner's arena or host window in rounds: the owner fills a slot, the servers work on it, and
// the owner drains it. With every buffer mapped there is one round, and nothing to fill or drain.
#pragma once

#include "connect/binding.hpp"
#include "exec/launcher.hpp"
#include "plan/algorithms/serve.hpp"

namespace gpuccl {

class Pipeline {
public:
  Pipeline(Node &node, CallBatch batch, Binding &binding, Queue queue, Replay &replay);

  /// Whether a call with that plan can join the batch, and share its launches.
  static bool has_room(CallBatch batch, const NodePlan &plan);

  /// True once this rank has its results, and no one uses its buffers any more.
  bool advance();

private:
  /// Rounds under way at once. A passage has that many slots for each side.
  static constexpr uint64_t depth = 2;

  /// Where a rank's slots begin in its segment or window, and the room of one.
  struct Passage {
    size_t offset;
    size_t slot_bytes;
  };

  [[nodiscard]] Passage passage_of(int rank, Access access) const;
  void size_rounds(const NodePlan &plan);
  void advance_passing();
  void advance_serving();
  [[nodiscard]] bool all_done(ControlSegment::Counter counter, uint64_t ranks,
                              uint64_t round) const;
  void pass(const Agreed &agreed, Side side, uint64_t round, BatchWriter &writer);
  uint64_t drain_and_fill(uint64_t step);
  uint64_t serve_round(uint64_t round);
  [[nodiscard]] View view(const Agreed &agreed, int rank, char *base, const BufferShape &shape,
                          Side side, uint64_t round) const;

  Node &node_;
  CallBatch batch_;
  Binding &binding_;
  Queue queue_;
  Replay &replay_;
  /// Of each block. A call that takes one round may have less.
  size_t round_bytes_ = SIZE_MAX;
  uint64_t rounds_ = 1;
  uint64_t earlier_rounds_;
  /// Ranks, as bits.
  uint64_t passers_ = 0;
  uint64_t servers_ = 0;
  uint64_t passed_ = 0;
  uint64_t passing_steps_;
  uint64_t served_ = 0;
  uint64_t serving_steps_;
  uint64_t last_ticket_ = 0;
  bool engine_is_copying_ = false;
  TicketWatch watch_;
};

} // namespace gpuccl
