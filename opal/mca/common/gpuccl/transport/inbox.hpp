// Memory that other processes' kernels write to, and this process's mappings of theirs.
#pragma once

#include "transport/local_context.hpp"

#include <vector>

namespace gpuccl {

/// A shared segment that kernels can use too.
class PinnedSegment {
public:
  PinnedSegment(Device &device, const char *label, size_t bytes)
      : device_(device), segment_(std::make_shared<SharedSegment>(label, bytes)) {}
  PinnedSegment(Device &device, const SegmentAddress &address)
      : device_(device), segment_(std::make_shared<SharedSegment>(address)) {}
  PinnedSegment(const PinnedSegment &) = delete;
  PinnedSegment &operator=(const PinnedSegment &) = delete;
  ~PinnedSegment() {
    // Counted as a page at least, which bounds the mappings that wait.
    device_.deferred_free.add(
        std::max<size_t>(segment_->address().bytes, device_page_bytes),
        [&device = device_, segment = segment_] { device.unpin(segment->data()); });
  }

  [[nodiscard]] const SharedSegment &segment() const { return *segment_; }
  /// Keeps it for the host, once it is no longer pinned.
  [[nodiscard]] std::shared_ptr<void> share() const { return segment_; }
  [[nodiscard]] char *for_kernels() const { return for_kernels_; }

private:
  Device &device_;
  std::shared_ptr<SharedSegment> segment_;
  char *for_kernels_ = device_.pin(segment_->data(), segment_->address().bytes);
};

/// The process's Gpu, which must still be that device's.
Gpu &gpu_of(LocalContext &local, const Device &device);

/// A block of the slab, with a copy of those bytes.
Slab::Handle upload(Gpu &gpu, const void *data, size_t bytes);

class Inbox {
public:
  struct Address {
    /// Its owner's page if it is on the device, and otherwise itself.
    SegmentAddress segment;
    uint32_t offset;
    ExportSlot slot;
    uint16_t loan;
  };

  /// Of zeros. Each of the `peers` must be given its address.
  Inbox(LocalContext &local, Device &device, size_t bytes, bool on_device, unsigned peers);

  /// These addresses are for kernels.
  [[nodiscard]] char *data() const {
    return block_ ? block_->data() : segments_.front()->for_kernels();
  }
  /// Another process's, of the same kind.
  char *map(const Address &other);

  [[nodiscard]] const Address &address() const { return address_; }

private:
  LocalContext &local_;
  Device &device_;
  Address address_{};
  Slab::Handle block_;
  std::vector<Mapping> mappings_;
  /// Its own is first.
  std::vector<std::unique_ptr<PinnedSegment>> segments_;
};

/// A peer's inbox on the device is not used again until the result is dropped, which must be after
/// this process's last write to it.
std::shared_ptr<void> borrow(LocalContext &local, const Inbox::Address &address);

} // namespace gpuccl
