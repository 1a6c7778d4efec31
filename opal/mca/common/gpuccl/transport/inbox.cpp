#include "transport/inbox.hpp"

#include "device/faults.hpp"

namespace gpuccl {

Inbox::Inbox(Station &station, Device &device, Stream own, size_t bytes, bool on_device)
    : station_(station), device_(device) {
  if (on_device) {
    shared_ = gpu().allocate_shared(bytes, MemoryKind::coherent);
    device.streams().clear(own, data(), bytes);
    device.streams().wait(own);
  } else {
    fault_point(Fault::pin);
    segments_.push_back(
        std::make_unique<PinnedSegment>(device, "gpuccl-inbox", round_up(bytes, page_bytes)));
  }
}

Gpu &Inbox::gpu() const {
  Gpu *const gpu = station_.gpu_for(device_.place());
  if (gpu == nullptr || &gpu->device() != &device_) {
    throw DeviceError("the GPU has been reset");
  }
  return *gpu;
}

Inbox::Address Inbox::address() const {
  return shared_ ? Address{gpu().self().address(), shared_->slot}
                 : Address{segments_.front()->segment().address(), 0};
}

char *Inbox::map(const Address &other) {
  if (!shared_) {
    return segments_.emplace_back(std::make_unique<PinnedSegment>(device_, other.segment))
        ->for_kernels();
  }
  return mappings_.emplace_back(gpu().acquire_import(*station_.connect(other.segment), other.slot))
      .get();
}

} // namespace gpuccl
