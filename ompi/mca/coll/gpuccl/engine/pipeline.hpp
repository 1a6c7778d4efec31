// Runs `fused` and `direct`, with no kernel that waits. Buffers that servers cannot map go through
// their owner's arena or host window in rounds: the owner fills a slot, the servers work on it, and
// the owner drains it. With every buffer mapped there is one round, and nothing to fill or drain.
#pragma once

#include "algorithms/serve.hpp"
#include "engine/binding.hpp"
#include "engine/launcher.hpp"

namespace gpuccl {

class Pipeline {
public:
  Pipeline(Node &node, const OwnOffer &own, const Route &route, Binding &binding,
           Reduction reduction);

  /// True once this rank has its result, and no one uses its buffers any more.
  bool advance();

private:
  /// Rounds under way at once. A passage has that many slots for each side.
  static constexpr uint64_t depth = 2;

  void advance_passing();
  void advance_serving();
  [[nodiscard]] bool done(Board::Counter counter, int rank, uint64_t round) const;
  [[nodiscard]] bool all_ready(uint64_t round) const;
  [[nodiscard]] bool all_served(uint64_t round) const;
  uint64_t drain_and_fill(uint64_t step);
  uint64_t serve_round(uint64_t round);
  void pass(Side side, uint64_t round, BatchWriter &writer) const;
  [[nodiscard]] View view(char *base, Access access, Side side, uint64_t round) const;

  Node &node_;
  const OwnOffer &own_;
  const Route &route_;
  Binding &binding_;
  Reduction reduction_;
  size_t round_bytes_;
  uint64_t rounds_;
  uint64_t earlier_rounds_;
  uint64_t passed_ = 0;
  uint64_t passing_steps_;
  uint64_t served_ = 0;
  uint64_t serving_steps_;
  uint64_t last_ticket_ = 0;
  bool closing_ = false;
  TicketWatch watch_;
};

} // namespace gpuccl
