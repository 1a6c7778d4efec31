#include "exec/packer.hpp"

#include <climits>
#include <cstring>

namespace gpuccl {
namespace {

/// Shorter blocks share a launch.
constexpr size_t least_own_copy = size_t{64} << 10;
constexpr int most_short_copies = 16;
constexpr size_t bounce_bytes = size_t{4} << 20;

/// A reduction of one source is a copy that leaves the holes of its elements alone.
Reduction copier(const Description &description) {
  return description.facts.has_holes ? description.reduction : Reduction{};
}

/// Gathers equal pieces at equal distances, which a runtime copies in one call.
class RowCopier {
public:
  void add(const Location &location, const char *from, char *to, size_t bytes) {
    const size_t from_stride = rows_.rows == 1 ? from - rows_.from : rows_.from_stride;
    const size_t to_stride = rows_.rows == 1 ? to - rows_.to : rows_.to_stride;
    if (rows_.bytes == bytes && location.same_allocation(location_) &&
        std::min(from_stride, to_stride) >= bytes && std::max(from_stride, to_stride) <= INT_MAX &&
        from == rows_.from + rows_.rows * from_stride && to == rows_.to + rows_.rows * to_stride) {
      rows_ = {rows_.from, rows_.to, bytes, rows_.rows + 1, from_stride, to_stride};
      return;
    }
    flush();
    location_ = location;
    rows_ = {from, to, bytes};
  }
  void flush() {
    if (rows_.bytes > 0) {
      location_.runtime->copy(location_, std::exchange(rows_, {}));
    }
  }

private:
  Location location_;
  StridedCopy rows_{};
};

} // namespace

Packer::Packer(const Collective &collective, Description &description, Gpu *gpu, Queue queue)
    : collective_(collective), description_(description), queue_(queue) {
  if (gpu == nullptr) {
    return;
  }
  try {
    gpu->require_kernels();
    tables_ = description.place_tables(*gpu);
    gpu_ = gpu;
    // A rank that is shown only its own GPU cannot tell, so this must not cost much where it is
    // wrong.
    takes_turns_ = gpu->device().facts().time_sliced &&
                   collective.host.local_size > gpu->device().runtime().device_count();
  } catch (const DeviceError &error) {
    collective.process.warn(staging_loss, error.what());
  }
}

char *Packer::address_of(Side side, int block) const {
  const Spot spot = description_.spot(side, block, 0, nullptr);
  return spot.strides == nullptr && !goes_by_pieces(side) ? spot.address : nullptr;
}

net::Span Packer::take(size_t bytes) {
  std::shared_ptr<PoolBlock> block =
      gpu_ != nullptr ? gpu_->pinned_pool().take_kept(bytes) : nullptr;
  if (block == nullptr) {
    block = collective_.process.host_pool.take(bytes);
  }
  char *const data = block->data();
  return {data, bytes, std::move(block)};
}

Launcher &Packer::launcher(bool on_device) {
  std::unique_ptr<Launcher> &launcher = launchers_[on_device ? 1 : 0];
  if (launcher == nullptr) {
    launcher = std::make_unique<Launcher>(on_device ? gpu_ : nullptr, copier(description_), queue_);
  }
  return *launcher;
}

Block Packer::block_of(const Part &part) const {
  return collective_.buffer(part.side).block(part.block);
}

void Packer::move(const Part &part, const net::Span &packed) {
  if (packed.bytes == 0) {
    return;
  }
  if (!on_device(part.side)) {
    move_on_host(part, packed);
  } else if (goes_by_pieces(part.side)) {
    move_by_pieces(part, packed);
  } else {
    move_on_device(part, packed);
  }
}

void Packer::move_on_host(const Part &part, const net::Span &packed) {
  Strides for_cpu;
  const Spot own = description_.spot(part.side, part.block, part.offset, &for_cpu);
  const Spot other{packed.data};
  if (own.strides == nullptr && copier(description_).copies()) {
    std::memcpy(part.reads ? packed.data : own.address, part.reads ? own.address : packed.data,
                packed.bytes);
  } else if (own.strides == nullptr || part.offset > 0) {
    launcher(false).copy(part.reads ? own : other, part.reads ? other : own, packed.bytes);
  } else if (const Block block = block_of(part); part.reads) {
    // Open MPI walks the pieces in order, where the kernels search for each.
    collective_.host.pack(block.origin, block.count, block.handle, packed.data, packed.bytes);
  } else {
    collective_.host.unpack(block.origin, block.count, block.handle, packed.data, packed.bytes);
  }
}

void Packer::move_on_device(const Part &part, const net::Span &packed) {
  if (!packed.block->pinned() && packed.device() == nullptr) {
    return bounce(part, packed);
  }
  const Spot own = description_.spot(part.side, part.block, part.offset, nullptr);
  const Spot from = part.reads ? own : Spot{packed.data};
  const Spot to = part.reads ? Spot{packed.data} : own;
  if (takes_turns_ && packed.device() == nullptr && own.strides == nullptr &&
      copier(description_).copies() &&
      (shape(part.side).blocks <= most_short_copies || packed.bytes >= least_own_copy)) {
    gpu_->device().copy_engine().copy({from.address, to.address, packed.bytes});
    engine_is_copying_ = true;
  } else {
    launcher(true).copy(from, to, packed.bytes);
  }
}

// Pinned memory is bounded, since giving any back would wait for the program's kernels.
void Packer::bounce(const Part &part, const net::Span &packed) {
  const std::shared_ptr<PoolBlock> slot = gpu_->slot_pool(false).take(bounce_bytes);
  for (size_t at = 0; at < packed.bytes; at += bounce_bytes) {
    const size_t bytes = std::min(bounce_bytes, packed.bytes - at);
    if (!part.reads) {
      std::memcpy(slot->data(), packed.data + at, bytes);
    }
    move_on_device({part.side, part.block, part.offset + at, part.reads},
                   {slot->data(), bytes, slot});
    for (const uint64_t ticket = launch(); !finished(ticket);) {
    }
    if (part.reads) {
      std::memcpy(packed.data + at, slot->data(), bytes);
    }
  }
}

// The kernels take each stretch of pieces that is on their GPU.
void Packer::move_by_pieces(const Part &part, const net::Span &packed) {
  const Block block = block_of(part);
  Locator locator(collective_.process.runtimes);
  RowCopier rows;
  size_t position = 0;
  size_t stretch_start = 0;
  const auto end_stretch = [&](size_t end) {
    if (end > stretch_start) {
      move_on_device({part.side, part.block, stretch_start, part.reads},
                     packed.part(stretch_start, end - stretch_start));
    }
  };
  block.visit_pieces(collective_.host, [&](char *piece, size_t length) {
    // A reduction's elements keep their holes.
    const size_t at = description_.reduction.copies() ? position : piece - block.first();
    const size_t bytes = std::min(length, packed.bytes - std::min(at, packed.bytes));
    position += bytes;
    const Location location = locator.locate(piece);
    if (bytes == 0 || (gpu_ != nullptr && location.on_device() && gpu_->device().holds(location))) {
      return;
    }
    end_stretch(gpu_ != nullptr ? at : 0);
    stretch_start = position;
    char *const from = part.reads ? piece : packed.data + at;
    char *const to = part.reads ? packed.data + at : piece;
    if (location.on_device()) {
      rows.add(location, from, to, bytes);
    } else {
      std::memcpy(to, from, bytes);
    }
  });
  end_stretch(position);
  rows.flush();
}

void Packer::copy_within(int send_block, int recv_block, size_t bytes) {
  launcher(true).copy(description_.spot(send_side, send_block, 0, nullptr),
                      description_.spot(recv_side, recv_block, 0, nullptr), bytes);
}

uint64_t Packer::launch() {
  for (const std::unique_ptr<Launcher> &launcher : launchers_) {
    if (launcher != nullptr) {
      ticket_ = std::max(ticket_, launcher->finish());
    }
  }
  return ticket_;
}

bool Packer::finished(uint64_t ticket) {
  engine_is_copying_ = engine_is_copying_ && !gpu_->device().copy_engine().idle();
  return !engine_is_copying_ && watch_.finished(gpu_, ticket);
}

} // namespace gpuccl
