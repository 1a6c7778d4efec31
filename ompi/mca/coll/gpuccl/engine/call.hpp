// One collective from when a rank brings it to its node until the node is done with it.
#pragma once

#include "engine/error.hpp"
#include "engine/route.hpp"
#include "engine/stream_order.hpp"

namespace gpuccl {

class Call {
public:
  enum class Outcome : uint8_t { pending, done, for_stock, for_cluster, failed };

  /// Blocking calls have key zero, since a communicator has one at a time.
  Call(const Collective &collective, Description &description, uint32_t key)
      : collective(collective), description(description), key(key) {}

  [[nodiscard]] bool blocking() const { return collective.call.form == gpuccl_blocking; }
  /// Whether the default stream has done the work from before the call.
  [[nodiscard]] bool ordered() const { return gpu == nullptr || order->passed(gpu->device()); }

  /// Open MPI makes such calls for a new communicator, and repeats them without end if they fail.
  [[nodiscard]] bool may_be_open_mpis_own() const {
    const gpuccl_call &given = collective.call;
    return given.kind == gpuccl_allreduce && given.form == gpuccl_nonblocking &&
           given.recv.count == 1 && description.reduction.element == GPUCCL_ELEMENT_I32 &&
           !collective.host.is_in_iallreduce(given.caller);
  }

  /// After this the node must not touch the call, which its owner may destroy or start again.
  void finish(Outcome result) {
    if (offer && !offer->let_go()) {
      offer.reset();
    }
    if (result != Outcome::for_cluster) {
      order.reset();
    }
    outcome.store(result, std::memory_order_release);
  }

  const Collective &collective;
  Description &description;
  const uint32_t key;
  /// These two are null if it has no buffer on this process's GPU.
  Gpu *gpu = nullptr;
  std::shared_ptr<StreamOrder> order;
  /// Kept for the next start, if the buffers stay the same.
  std::optional<OwnOffer> offer;

  /// As bits: the ranks that did not offer it in the last vote.
  uint64_t absent = 0;

  std::atomic<Outcome> outcome = Outcome::pending;
  Path path;
  std::optional<Error> error;
};

/// A call that all ranks have offered.
struct Agreed {
  Call *call = nullptr;
  Route route;
  /// For a server: each buffer's first address, or the arena's data or the window that it goes
  /// through.
  std::vector<std::array<char *, 2>> bases;
  /// The arena's data or the window, as whatever copies this rank's buffers sees it.
  std::array<char *, 2> own_passages{};
  /// Of its part of a slot, where several calls share one.
  size_t passage_offset = 0;

  [[nodiscard]] size_t passage_end() const { return passage_offset + route.passage_bytes; }
  [[nodiscard]] const OwnOffer &own() const { return *call->offer; }
};

} // namespace gpuccl
