// A communicator whose ranks are all on this node, and have met. Ranks hold the same values,
// mappings aside.
#pragma once

#include "engine/process.hpp"
#include "schedule/transfer.hpp"
#include "transport/board.hpp"

#include <vector>

namespace gpuccl {

struct Member {
  const Peer *peer = nullptr;
  /// The GPU that coll_gpuccl_layout gives it.
  int layout_gpu = 0;
  /// The generation of its GPU that has been probed, or zero.
  uint16_t probed = 0;

  /// Where this process last mapped each of its buffers. It saves a lock and a search in each call.
  struct Mapped {
    uint64_t serial = 0;
    char *base = nullptr;
  };
  std::array<Mapped, 2> mapped{};
};

struct Node {
  [[nodiscard]] int ranks() const { return static_cast<int>(members.size()); }
  [[nodiscard]] const Peer &peer(int member) const { return *members[member].peer; }
  /// Steps down to the other transports. The rank that knows the cause says so.
  void lose(unsigned lost, bool knows_cause, const std::string &cause);

  Process &process;
  int rank;
  uint64_t id = 0;
  Settings settings{};
  unsigned transports = zero_copy | arena | shm;
  std::vector<Member> members{};
  std::optional<Board> board{};
  /// Pipeline rounds of all calls so far.
  uint64_t rounds = 0;
  /// Whether peers' kernels used this rank's buffers in the last call, as they likely will again.
  bool exposed = false;
  /// Kept to save an allocation in each call.
  std::vector<Transfer> transfers{};
};

} // namespace gpuccl
