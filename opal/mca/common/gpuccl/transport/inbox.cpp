#include "transport/inbox.hpp"

#include "device/faults.hpp"

namespace gpuccl {

Inbox::Inbox(Device &device, Stream own, size_t bytes, bool on_device) : device_(device) {
  fault_point(on_device ? Fault::allocate : Fault::pin);
  if (on_device) {
    // Runtimes carve smaller allocations from one page, which a peer would then map twice.
    allocation_.emplace(device, round_up(bytes, device_page_bytes), MemoryKind::coherent);
    device.streams().clear(own, allocation_->get(), bytes);
    device.streams().wait(own);
  } else {
    segments_.push_back(
        std::make_unique<PinnedSegment>(device, "gpuccl-inbox", round_up(bytes, page_bytes)));
  }
}

Inbox::~Inbox() {
  for (char *mapping : imports_) {
    device_.dispose_of_import(mapping);
  }
}

Inbox::Address Inbox::offer() {
  if (!allocation_) {
    return {{}, segments_.front()->segment().address()};
  }
  fault_point(Fault::export_memory);
  return {device_.export_memory(allocation_->get()), {}};
}

char *Inbox::map(const Address &other) {
  if (!allocation_) {
    return segments_.emplace_back(std::make_unique<PinnedSegment>(device_, other.segment))
        ->for_kernels();
  }
  fault_point(Fault::import_memory);
  return imports_.emplace_back(device_.import_memory(other.handle));
}

} // namespace gpuccl
