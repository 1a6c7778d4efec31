// A connection for sends and receives whose far end is the proxy. Its slots are pinned, in memory
// that a reset of the GPU does not take away.
#pragma once

#include "engine/connections.hpp"

namespace gpuccl::stream {

class ProxyMailbox {
public:
  explicit ProxyMailbox(Gpu &gpu)
      : device_(gpu.shared_device()), counts_(make_chute_counts(gpu, 1)),
        segment_(*device_, "gpuccl-mailbox", round_up(2 * sizeof(Mailbox), page_bytes)) {
    to_kernel().filled = to_kernel().emptied = from_kernel().filled = from_kernel().emptied =
        first_generation;
  }

  /// Without its letters and channel.
  [[nodiscard]] Chute chute(int peer, bool sends) const {
    auto *const both = reinterpret_cast<Mailbox *>(segment_.for_kernels());
    return {
        reinterpret_cast<uint64_t *>(counts_->data()), both, both + 1, 0, 0, peer, 1, 0, sends, 0};
  }

  /// The oldest slot that the kernel has filled, or one further `ahead`. Null if there is none.
  [[nodiscard]] Mailbox::Slot *filled(unsigned ahead = 0) const {
    const uint64_t count = acquire(&to_kernel().emptied) + ahead;
    return count < acquire(&from_kernel().filled) ? &from_kernel().slot[count % Mailbox::slots]
                                                  : nullptr;
  }
  void note_emptied() const { release(&to_kernel().emptied, to_kernel().emptied + 1); }

  /// The same for the slots that the kernel has room in.
  [[nodiscard]] Mailbox::Slot *empty(unsigned ahead = 0) const {
    const uint64_t count = to_kernel().filled + ahead;
    return count < acquire(&from_kernel().emptied) + Mailbox::slots
               ? &to_kernel().slot[count % Mailbox::slots]
               : nullptr;
  }
  void note_filled() const { release(&to_kernel().filled, to_kernel().filled + 1); }

  [[nodiscard]] std::shared_ptr<void> memory() const { return segment_.share(); }

private:
  [[nodiscard]] Mailbox &to_kernel() const {
    return *reinterpret_cast<Mailbox *>(segment_.segment().data());
  }
  [[nodiscard]] Mailbox &from_kernel() const { return *(&to_kernel() + 1); }

  std::shared_ptr<Device> device_;
  Slab::Handle counts_;
  PinnedSegment segment_;
};

} // namespace gpuccl::stream
