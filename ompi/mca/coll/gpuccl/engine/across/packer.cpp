#include "engine/across/packer.hpp"

namespace gpuccl {
namespace {

/// Shorter blocks share a launch.
constexpr size_t least_own_copy = size_t{64} << 10;

/// A reduction of one source is a copy that leaves the holes of its elements alone.
Reduction copier(const Description &description) {
  return description.facts.has_holes ? description.reduction : Reduction{};
}

} // namespace

std::optional<std::vector<std::shared_ptr<const PoolBlock>>>
Packer::prepare(const Collective &collective, Description &description, Gpu *gpu) {
  if (gpu == nullptr || !description.is_of_one_kind(collective, send_side) ||
      !description.is_of_one_kind(collective, recv_side)) {
    return {};
  }
  try {
    gpu->prepare(copier(description));
    return description.place_tables(*gpu);
  } catch (const DeviceError &error) {
    collective.process.warn(staging_loss, error.what());
    return {};
  }
}

char *Packer::address_of(Side side, int block) const {
  const Spot spot = description_.spot(side, block, 0, nullptr);
  return spot.strides == nullptr ? spot.address : nullptr;
}

char *Packer::even_blocks(Side side, size_t block_bytes) const {
  const BufferShape blocks = shape(side);
  char *const first = blocks.blocks > 0 ? address_of(side, 0) : nullptr;
  for (int block = 0; blocks.table != nullptr && first != nullptr && block < blocks.blocks;
       ++block) {
    if (blocks.bytes_of(block) != block_bytes ||
        address_of(side, block) != first + block * block_bytes) {
      return nullptr;
    }
  }
  return first;
}

net::Span Packer::take(size_t bytes) {
  Pool &pool = gpu_ != nullptr ? gpu_->pinned_pool() : collective_.process.network.host_pool();
  const std::shared_ptr<PoolBlock> block = pool.take(bytes);
  return {block->data(), bytes, block};
}

Launcher &Packer::launcher(bool on_device) {
  std::optional<Launcher> &launcher = launchers_[on_device ? 1 : 0];
  return launcher ? *launcher
                  : launcher.emplace(on_device ? gpu_ : nullptr, copier(description_), queue_);
}

void Packer::copy(Side side, int block, size_t offset, const net::Span &packed) {
  Strides for_cpu;
  const Spot own = description_.spot(side, block, offset, on_device(side) ? nullptr : &for_cpu);
  const Spot other{packed.data};
  // A kernel would cost a switch between processes, which a copy engine does not.
  if (takes_turns_ && queue_ == Queue::default_stream && on_device(side) &&
      own.strides == nullptr && copier(description_).copies() &&
      (shape(side).blocks <= 2 || packed.bytes >= least_own_copy)) {
    return gpu_->device().runtime().copy(
        collective_.location(side), side == send_side
                                        ? StridedCopy{own.address, other.address, packed.bytes}
                                        : StridedCopy{other.address, own.address, packed.bytes});
  }
  launcher(on_device(side))
      .copy(side == send_side ? own : other, side == send_side ? other : own, packed.bytes);
}

void Packer::copy_within(int send_block, int recv_block, size_t bytes) {
  launcher(true).copy(description_.spot(send_side, send_block, 0, nullptr),
                      description_.spot(recv_side, recv_block, 0, nullptr), bytes);
}

uint64_t Packer::launch() {
  for (std::optional<Launcher> &launcher : launchers_) {
    if (launcher) {
      ticket_ = std::max(ticket_, launcher->finish());
    }
  }
  return ticket_;
}

} // namespace gpuccl
