// Memory that other processes' stream kernels write to, and this process's mappings of theirs.
#pragma once

#include "transport/station.hpp"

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
    device_.disposal.add(
        std::max<size_t>(segment_->address().bytes, device_page_bytes),
        [&device = device_, segment = segment_] { device.unpin(segment->data()); });
  }

  [[nodiscard]] const SharedSegment &segment() const { return *segment_; }
  [[nodiscard]] char *for_kernels() const { return for_kernels_; }

private:
  Device &device_;
  std::shared_ptr<SharedSegment> segment_;
  char *for_kernels_ = device_.pin(segment_->data(), segment_->address().bytes);
};

class Inbox {
public:
  struct Address {
    /// Its owner's page if it is on the device, and otherwise itself.
    SegmentAddress segment;
    ExportSlot slot;
  };

  /// Of zeros. `own` is a stream that none of the program's work is in.
  Inbox(Station &station, Device &device, Stream own, size_t bytes, bool on_device);

  /// These addresses are for kernels.
  [[nodiscard]] char *data() const {
    return shared_ ? shared_->memory.get() : segments_.front()->for_kernels();
  }
  /// Another process's, of the same kind.
  char *map(const Address &other);
  [[nodiscard]] Address address() const;

private:
  [[nodiscard]] Gpu &gpu() const;

  Station &station_;
  Device &device_;
  std::shared_ptr<const Gpu::Shared> shared_;
  std::vector<Mapping> mappings_;
  /// Its own is first.
  std::vector<std::unique_ptr<PinnedSegment>> segments_;
};

} // namespace gpuccl
