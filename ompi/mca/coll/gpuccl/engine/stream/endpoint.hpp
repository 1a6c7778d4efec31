// What a communicator holds for its calls on streams. Its graphs keep it alive. Thread-safe.
#pragma once

#include "engine/stream/link.hpp"
#include "engine/stream/strand.hpp"

namespace gpuccl::stream {

/// Keeps one of Open MPI's objects alive.
inline std::shared_ptr<void> retained(const gpuccl_host &host, void *object) {
  host.retain(object);
  return {object, host.release};
}

class Endpoint {
  std::shared_ptr<void> communicator_handle_;

public:
  /// A link, and the strands that use it. Collectives have the first.
  struct Way {
    Way(Sentry &sentry, Device &device, int peer)
        : link(sentry, device, peer), strands{Strand(device), Strand(device)} {}

    Link link;
    /// For receives, and for sends.
    std::array<Strand, 2> strands;
  };

  Endpoint(Process &process, gpuccl_communicator &communicator, std::shared_ptr<Device> on)
      : communicator_handle_(retained(process.host, communicator.handle)), device(std::move(on)),
        sentry(process, communicator, *device) {}

  Endpoint(const Endpoint &) = delete;
  Endpoint &operator=(const Endpoint &) = delete;
  ~Endpoint() { claim.reset(); }

  /// To one rank, or to Link::everyone.
  Way &way(int peer) {
    if (peer == Link::everyone) {
      return to_everyone_;
    }
    const std::lock_guard lock(mutex_);
    return ways_.try_emplace(peer, sentry, *device, peer).first->second;
  }
  /// For its errands, in their engine.
  Meeting &meeting(Process &aside) {
    const std::lock_guard lock(mutex_);
    if (!meeting_) {
      sentry.note_hosting(meeting_.emplace(aside, sentry.communicator));
    }
    return *meeting_;
  }
  /// For its Stays.
  uint64_t *guard() {
    const std::lock_guard lock(mutex_);
    if (!guard_) {
      Allocation word(*device, sizeof(uint64_t));
      const std::shared_ptr<void> stream = device->streams().make_stream();
      device->streams().clear(stream.get(), word.get(), sizeof(uint64_t));
      device->streams().wait(stream.get());
      guard_ = std::move(word);
    }
    return reinterpret_cast<uint64_t *>(guard_->get());
  }
  /// Whether its calls outside graphs are done.
  bool at_rest() {
    const std::lock_guard lock(mutex_);
    return std::ranges::all_of(ways_, [](const auto &entry) {
      return std::ranges::all_of(entry.second.strands, &Strand::at_rest);
    });
  }

  const std::shared_ptr<Device> device;
  Sentry sentry;
  /// On the device's Disposal.
  std::shared_ptr<void> claim;

private:
  std::mutex mutex_;
  std::map<int, Way> ways_;
  Way &to_everyone_ =
      ways_.try_emplace(Link::everyone, sentry, *device, Link::everyone).first->second;
  std::optional<Meeting> meeting_;
  std::optional<Allocation> guard_;
};

} // namespace gpuccl::stream
