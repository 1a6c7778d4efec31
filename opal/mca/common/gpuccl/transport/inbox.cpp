#include "transport/inbox.hpp"

namespace gpuccl {

Gpu &gpu_of(LocalContext &local, const Device &device) {
  Gpu *const gpu = local.gpu_for(device.place());
  if (gpu == nullptr || &gpu->device() != &device) {
    throw DeviceError("the GPU has been reset");
  }
  return *gpu;
}

Slab::Handle upload(Gpu &gpu, const void *data, size_t bytes) {
  Slab::Handle block = gpu.slab().take(bytes);
  block->segment->copy(data, block->data(), bytes);
  return block;
}

Inbox::Inbox(LocalContext &local, Device &device, size_t bytes, bool on_device, unsigned peers)
    : local_(local), device_(device) {
  if (!on_device) {
    fault_point(Fault::pin);
    segments_.push_back(
        std::make_unique<PinnedSegment>(device, "gpuccl-inbox", round_up(bytes, page_bytes)));
    address_.segment = segments_.front()->segment().address();
    return;
  }
  Gpu &gpu = gpu_of(local, device);
  block_ = gpu.slab().take(bytes);
  const ExportSlot slot = peers > 0 ? gpu.export_segment(*block_) : 0;
  device.copy_engine().clear(data(), bytes);
  device.copy_engine().wait();
  address_ = {gpu.self().address(), static_cast<uint32_t>(block_->offset), slot,
              gpu.slab().lend(block_, peers)};
}

char *Inbox::map(const Address &other) {
  if (!block_) {
    return segments_.emplace_back(std::make_unique<PinnedSegment>(device_, other.segment))
        ->for_kernels();
  }
  Gpu &gpu = gpu_of(local_, device_);
  return mappings_.emplace_back(gpu.acquire_import(*local_.connect(other.segment), other.slot))
             .get() +
         other.offset;
}

std::shared_ptr<void> borrow(LocalContext &local, const Inbox::Address &address) {
  return {nullptr, [peer = local.connect(address.segment), loan = address.loan](void *) {
            --peer->page().loans.at(loan);
          }};
}

} // namespace gpuccl
