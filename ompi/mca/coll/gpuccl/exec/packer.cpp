#include "exec/packer.hpp"

namespace gpuccl {

Packer::Packer(const Collective &collective, Description &description, Gpu *gpu, Queue queue)
    : BlockPacker(collective.process, gpu, queue, description.reduction), collective_(collective),
      description_(description) {
  try {
    if (this->gpu() != nullptr) {
      tables_ = description.place_tables(*gpu);
    }
  } catch (const DeviceError &error) {
    do_without_gpu(error);
  }
}

char *Packer::address_of(Side side, int block) const {
  const Spot spot = description_.spot(side, block, 0, nullptr);
  return spot.strides == nullptr && !goes_by_pieces(side) ? spot.address : nullptr;
}

net::Span Packer::take(size_t bytes) {
  std::shared_ptr<PoolBlock> block =
      gpu() != nullptr ? gpu()->pinned_pool().take_kept(bytes) : nullptr;
  if (block == nullptr) {
    block = collective_.process.host_pool.take(bytes);
  }
  char *const data = block->data();
  return {data, bytes, std::move(block)};
}

void Packer::move_block(Way way, Side side, int block, size_t offset, const net::Span &packed) {
  constexpr int most_short_copies = 16;
  if (packed.bytes == 0) {
    return;
  }
  Strides for_cpu{};
  const bool is_on_device = on_device(side);
  const Spot spot = description_.spot(side, block, 0, is_on_device ? nullptr : &for_cpu);
  using Memory = PackedBytes::Memory;
  move(way,
       {collective_.buffer(side).block(block), spot, is_on_device, goes_by_pieces(side),
        shape(side).blocks > most_short_copies ? Company::many : Company::few},
       offset,
       {packed.data, packed.bytes,
        packed.device() != nullptr                          ? Memory::device
        : packed.block != nullptr && packed.block->pinned() ? Memory::pinned
                                                            : Memory::pageable});
}

void Packer::copy_within(int send_block, int recv_block, size_t bytes) {
  copy_on_device(description_.spot(send_side, send_block, 0, nullptr),
                 description_.spot(recv_side, recv_block, 0, nullptr), bytes);
}

} // namespace gpuccl
