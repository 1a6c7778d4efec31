// The choice that every rank makes alike from the offers.
#pragma once

#include "engine/offer.hpp"

namespace gpuccl {

/// How servers reach a buffer.
enum class Access : uint8_t {
  /// Its owner is the only server.
  own,
  mapped,
  /// Its owner passes it through the arena, round by round.
  arena,
  /// Likewise, through the host window.
  window,
};

struct Route {
  enum class Way : uint8_t {
    stock,
    with_vote,
    /// Some GPU is new to this communicator. Vote again after a probe.
    probe,
    /// Servers launch moves, and the hosts pace the rounds.
    pipeline,
    /// Every rank launches one relay kernel.
    relay,
  };

  Way way = Way::stock;
  Path path;
  bool on_gpu = false;
  bool in_place = false;
  /// Every result is in plain memory of one real GPU.
  bool within_one_gpu = false;
  Servers servers;
  std::array<std::array<Access, 2>, max_node_ranks> access;

  /// Whether only one rank has anything to bind, so that it need not hear from the others.
  [[nodiscard]] bool has_lone_binder() const {
    return way == Way::pipeline && servers.count == 1 && path.transports == zero_copy;
  }
  /// Whether other processes' kernels touch that rank's own buffers.
  [[nodiscard]] bool exposes(int rank) const {
    return way == Way::pipeline &&
           (access[rank][send_side] == Access::mapped || access[rank][recv_side] == Access::mapped);
  }
  [[nodiscard]] bool passes_through(int rank) const {
    return access[rank][send_side] >= Access::arena || access[rank][recv_side] >= Access::arena;
  }
};

/// Throws if the ranks are not in the same call.
void choose_route(const Node &node, std::span<const Offer> offers, Route &route);

} // namespace gpuccl
