// What a process shows to the others on its node, whatever communicators they share.
#pragma once

#include "device/shared_segment.hpp"
#include "kernels/protocols/signal.hpp"
#include "memory/exports.hpp"
#include "memory/slab.hpp"

#include <semaphore.h>

namespace gpuccl {

/// A process on this node, which may be this one.
class Peer : public std::enable_shared_from_this<Peer> {
public:
  /// Host memory that buffers pass through when no GPU can map them.
  static constexpr size_t window_bytes = size_t{8} << 20;
  /// A call takes the first that is free. The others take no memory until they are needed.
  static constexpr unsigned windows = 8;

  struct Page {
    /// Peers read these too, and so hear of a kernel's end as soon as its launcher does.
    std::array<Tickets, queues> tickets;

    /// Wakes its sweeper.
    alignas(4096) sem_t doorbell;
    ExportTable exports;
    LoanCounts loans;
  };

  Peer() : segment_("gpuccl-process", windows * window_bytes + sizeof(Page)) {
    sem_init(&page().doorbell, 1, 0);
  }
  explicit Peer(const SegmentAddress &address) : segment_(address) {}

  [[nodiscard]] const SegmentAddress &address() const { return segment_.address(); }
  [[nodiscard]] char *window(unsigned index) const {
    return segment_.data() + index * window_bytes;
  }
  [[nodiscard]] Page &page() const { return *reinterpret_cast<Page *>(window(windows)); }
  /// Ticket zero always is.
  [[nodiscard]] bool finished(uint64_t ticket) const {
    return acquire(&page().tickets[ticket % queues].finished) >= ticket;
  }

private:
  SharedSegment segment_;
};

} // namespace gpuccl
