// What a process shows to the others on its node, whatever communicators they share.
#pragma once

#include "device/shared_segment.hpp"
#include "kernels/signal.hpp"
#include "memory/exports.hpp"

#include <semaphore.h>

namespace gpuccl {

/// A process on this node, which may be this one.
class Peer : public std::enable_shared_from_this<Peer> {
public:
  /// Host memory that buffers pass through when no GPU can map them.
  static constexpr size_t window_bytes = size_t{8} << 20;

  /// With the executor's Mailroom and lines, which follow it.
  static constexpr size_t pinned_bytes = window_bytes + (size_t{1} << 20);

  struct Page {
    /// Peers read these too, and so hear of a kernel's end as soon as its launcher does.
    std::array<Tickets, queues> tickets;
    /// One more than the arena's export slot, or zero while there is no arena.
    alignas(4096) std::atomic<uint32_t> arena;
    /// Wakes its sweeper.
    sem_t doorbell;
    ExportTable exports;
  };

  Peer() : segment_("gpuccl-process", pinned_bytes + sizeof(Page)) {
    sem_init(&page().doorbell, 1, 0);
  }
  explicit Peer(const SegmentAddress &address) : segment_(address) {}

  [[nodiscard]] const SegmentAddress &address() const { return segment_.address(); }
  [[nodiscard]] char *window() const { return segment_.data(); }
  [[nodiscard]] Page &page() const {
    return *reinterpret_cast<Page *>(segment_.data() + pinned_bytes);
  }
  /// Ticket zero always is.
  [[nodiscard]] bool finished(uint64_t ticket) const {
    return acquire(&page().tickets[ticket % queues].finished) >= ticket;
  }
  /// Whether that finished kernel left early, and must be launched again.
  [[nodiscard]] bool stalled(uint64_t ticket) const {
    return acquire(&page().tickets[ticket % queues].stalled) == ticket;
  }

private:
  SharedSegment segment_;
};

} // namespace gpuccl
