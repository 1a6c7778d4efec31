// A connection for sends and receives whose far end is the proxy. Its slots are pinned, in memory
// that a reset of the GPU does not take away.
#pragma once

#include "connect/connections.hpp"

namespace gpuccl::stream {

class ProxyFifo {
public:
  explicit ProxyFifo(Gpu &gpu)
      : device_(gpu.shared_device()), counts_(make_p2p_counts(gpu, 1)),
        segment_(*device_, "gpuccl-mailbox", round_up(2 * sizeof(P2pFifo), page_bytes)) {
    to_kernel().filled = to_kernel().emptied = from_kernel().filled = from_kernel().emptied =
        first_generation;
  }

  /// Without its works and channel.
  [[nodiscard]] P2pConnection connection(int peer, bool sends) const {
    auto *const both = reinterpret_cast<P2pFifo *>(segment_.for_kernels());
    return {
        reinterpret_cast<uint64_t *>(counts_->data()), both, both + 1, 0, 0, peer, 1, 0, sends, 0};
  }

  /// The oldest slot that the kernel has filled, or one further `ahead`. Null if there is none.
  [[nodiscard]] P2pFifo::Slot *filled(unsigned ahead = 0) const {
    const uint64_t count = acquire(&to_kernel().emptied) + ahead;
    return count < acquire(&from_kernel().filled) ? &from_kernel().slot[count % P2pFifo::slots]
                                                  : nullptr;
  }
  void note_emptied() const { release(&to_kernel().emptied, to_kernel().emptied + 1); }

  /// The same for the slots that the kernel has room in.
  [[nodiscard]] P2pFifo::Slot *empty(unsigned ahead = 0) const {
    const uint64_t count = to_kernel().filled + ahead;
    return count < acquire(&from_kernel().emptied) + P2pFifo::slots
               ? &to_kernel().slot[count % P2pFifo::slots]
               : nullptr;
  }
  void note_filled() const { release(&to_kernel().filled, to_kernel().filled + 1); }

  [[nodiscard]] std::shared_ptr<void> memory() const { return segment_.share(); }

private:
  [[nodiscard]] P2pFifo &to_kernel() const {
    return *reinterpret_cast<P2pFifo *>(segment_.segment().data());
  }
  [[nodiscard]] P2pFifo &from_kernel() const { return *(&to_kernel() + 1); }

  std::shared_ptr<Device> device_;
  Slab::Handle counts_;
  PinnedSegment segment_;
};

} // namespace gpuccl::stream
