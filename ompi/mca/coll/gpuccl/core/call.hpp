// One collective from when a rank brings it to its node until the node is done with it.
#pragma once

#include "core/error.hpp"
#include "plan/node_plan.hpp"

namespace gpuccl {

class Call {
public:
  enum class Outcome : uint8_t { pending, done, for_stock, for_cluster, failed };

  Call(const Collective &collective, Description &description)
      : collective(collective), description(description) {}

  [[nodiscard]] bool blocking() const { return collective.call.form == gpuccl_blocking; }

  /// Whether the default stream has done the work from before the call.
  [[nodiscard]] bool ordered() const { return order == nullptr || order->passed(); }

  /// After this the node must not touch the call, which its owner may destroy or start again.
  void finish(Outcome result) {
    if (offer && !offer->let_go()) {
      offer.reset();
    }
    outcome.store(result, std::memory_order_release);
  }

  const Collective &collective;
  Description &description;
  /// Zero for a blocking call, since a communicator has one at a time.
  const uint32_t key = collective.call.key;
  /// Null if it has no buffer on this process's GPU.
  Gpu *gpu = nullptr;
  Queue queue = Queue::aside;
  /// Null if no stream can be using its buffers. It has passed, unless `queue` is the default
  /// stream.
  std::shared_ptr<StreamPosition> order;
  /// Kept for the next start, if the buffers stay the same.
  std::optional<OwnDescriptor> offer;

  /// As bits: the ranks that did not offer it in the last vote.
  uint64_t absent = 0;

  std::atomic<Outcome> outcome = Outcome::pending;
  Path path;
  std::optional<Error> error;
};

/// A call that all ranks have offered.
struct Agreed {
  Call *call = nullptr;
  NodePlan plan;
  /// For a server: each buffer's first address, or the slab's segment or the window that it goes
  /// through.
  std::vector<std::array<char *, 2>> bases;
  /// That segment or window, as whatever copies this rank's buffers sees it.
  std::array<char *, 2> own_passages{};
  /// Of its part of a slot, where several calls share one.
  size_t passage_offset = 0;

  [[nodiscard]] size_t passage_end() const { return passage_offset + plan.passage_bytes; }
  [[nodiscard]] const OwnDescriptor &own() const { return *call->offer; }
};

} // namespace gpuccl
