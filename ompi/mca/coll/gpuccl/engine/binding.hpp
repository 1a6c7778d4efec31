// Gets hold of all that a route needs on this rank: the lease, kernels, the arena, and mappings.
// The ranks then vote on whether that worked, so that nothing can fail once data moves.
#pragma once

#include "engine/route.hpp"

namespace gpuccl {

struct Confirmation {
  uint64_t arena_epoch = 0;
  uint32_t relay_blocks = 0;
  /// Transports that failed.
  uint8_t lost = 0;
  /// Something was not there yet, or was in use.
  bool again = false;
  /// The kernels do not load.
  bool declines = false;
};

class Binding {
public:
  Binding(Node &node, const OwnOffer &own, std::span<const Offer> offers, const Route &route,
          Reduction reduction);
  Binding(const Binding &) = delete;
  Binding &operator=(const Binding &) = delete;
  ~Binding();

  /// False while another call holds the lease, and this one may wait for it.
  bool try_bind();
  [[nodiscard]] const Confirmation &confirmation() const { return confirmation_; }
  [[nodiscard]] const std::string &cause() const { return cause_; }

  /// For a server: the buffer's first block, or the arena's data or the window that it goes
  /// through.
  [[nodiscard]] char *base(int rank, Side side) const { return bases_[rank][side]; }
  /// For its owner: the same, as whatever copies that buffer sees it.
  [[nodiscard]] char *own_passage(Side side) const { return own_passages_[side]; }
  /// Those that are for this call only.
  [[nodiscard]] bool has_mappings_to_close() const { return !one_call_mappings_.empty(); }
  void close_mappings();

private:
  template <class Step> void attempt(Transport transport, Step step);
  void bind();
  char *reach(int rank, Side side);
  char *reach_arena(int rank);
  char *reach_window(int rank, bool from_gpu);

  Node &node_;
  const OwnOffer &own_;
  std::span<const Offer> offers_;
  const Route &route_;
  Reduction reduction_;
  std::optional<uint64_t> lease_id_;
  Confirmation confirmation_;
  std::string cause_;
  std::vector<std::pair<int, ExportSlot>> one_call_mappings_;
  std::array<char *, 2> own_passages_{};
  std::array<std::array<char *, 2>, max_node_ranks> bases_;
};

} // namespace gpuccl
