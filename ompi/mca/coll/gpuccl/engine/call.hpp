// One collective from when a rank brings it to its node until the node is done with it.
#pragma once

#include "engine/error.hpp"
#include "engine/route.hpp"

namespace gpuccl {

class Call {
public:
  enum class Outcome : uint8_t { pending, done, for_stock, failed };

  /// Blocking calls have key zero, since a communicator has one at a time.
  Call(const Collective &collective, Description &description, uint32_t key)
      : collective(collective), description(description), key(key) {}

  [[nodiscard]] bool blocking() const { return collective.call.form == gpuccl_blocking; }
  /// Whether the default stream has done the work from before the call.
  bool ordered();

  /// After this the node must not touch the call, which its owner may destroy.
  void finish(Outcome result) {
    offer.reset();
    mark.reset();
    outcome.store(result, std::memory_order_release);
  }

  const Collective &collective;
  Description &description;
  const uint32_t key;
  /// Made at the start of a call that does not block, if it has device buffers.
  std::shared_ptr<StreamMark> mark;
  /// Making that mark failed, so only a staged copy is sure to follow the program's work.
  bool unordered = false;
  std::optional<OwnOffer> offer;

  std::atomic<Outcome> outcome = Outcome::pending;
  Path path;
  std::optional<Error> error;

private:
  bool found_idle_ = false;
};

inline bool Call::ordered() {
  if (blocking() && !found_idle_ && mark == nullptr && offer->gpu() != nullptr) {
    Device &device = offer->gpu()->device();
    found_idle_ = device.default_stream_idle();
    mark = found_idle_ ? nullptr : device.mark_default_stream();
  }
  return mark == nullptr || mark->passed();
}

/// A call that all ranks have offered.
struct Agreed {
  Call *call = nullptr;
  Route route;
  /// For a server: each buffer's first address, or the arena's data or the window that it goes
  /// through.
  std::vector<std::array<char *, 2>> bases;

  [[nodiscard]] const OwnOffer &own() const { return *call->offer; }
};

} // namespace gpuccl
