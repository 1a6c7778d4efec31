#include "exec/block_packer.hpp"
#include "kernels/arithmetic/reductions.hpp"

#include <climits>
#include <cstring>

namespace gpuccl {
namespace {

/// Shorter blocks share a launch.
constexpr size_t least_own_copy = size_t{64} << 10;
constexpr size_t bounce_bytes = size_t{4} << 20;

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

BlockPacker::BlockPacker(Process &process, Gpu *gpu, Queue queue, Reduction reduction)
    : process_(process), gpu_(gpu), queue_(queue), keeps_holes_(!reduction.copies()),
      copier_(facts_of(reduction).has_holes ? reduction : Reduction{}) {
  if (gpu == nullptr) {
    return;
  }
  try {
    gpu->require_kernels();
    // A rank that is shown only its own GPU cannot tell, so this must not cost much where it is
    // wrong.
    takes_turns_ = gpu->device().facts().time_sliced &&
                   process.host.local_size > gpu->device().runtime().device_count();
  } catch (const DeviceError &error) {
    do_without_gpu(error);
  }
}

void BlockPacker::do_without_gpu(const DeviceError &cause) {
  process_.warn(staging_loss, cause.what());
  gpu_ = nullptr;
  takes_turns_ = false;
}

Launcher &BlockPacker::launcher(bool on_device) {
  std::unique_ptr<Launcher> &launcher = launchers_[on_device ? 1 : 0];
  if (launcher == nullptr) {
    launcher = std::make_unique<Launcher>(on_device ? gpu_ : nullptr, copier_, queue_);
  }
  return *launcher;
}

void BlockPacker::move(Way way, const PlacedBlock &placed, size_t offset,
                       const PackedBytes &packed) {
  if (packed.bytes == 0) {
    return;
  }
  if (!placed.on_device) {
    move_on_host(way, placed, offset, packed);
  } else if (placed.by_pieces) {
    move_by_pieces(way, placed, packed);
  } else {
    move_on_device(way, placed, offset, packed);
  }
}

void BlockPacker::move_on_host(Way way, const PlacedBlock &placed, size_t offset,
                               const PackedBytes &packed) {
  const bool packs = way == Way::pack;
  const Block &block = placed.block;
  const Spot own = placed.spot.after(offset);
  const Spot other{packed.data};
  if (own.strides == nullptr && copier_.copies()) {
    std::memcpy(packs ? packed.data : own.address, packs ? own.address : packed.data, packed.bytes);
  } else if (own.strides == nullptr || offset > 0) {

    launcher(false).copy(packs ? own : other, packs ? other : own, packed.bytes);
  } else if (packs) {
    // Open MPI walks the pieces in order, where the kernels search for each.
    process_.host.pack(block.origin, block.count, block.handle, packed.data, packed.bytes);
  } else {
    process_.host.unpack(block.origin, block.count, block.handle, packed.data, packed.bytes);
  }
}

void BlockPacker::move_on_device(Way way, const PlacedBlock &placed, size_t offset,
                                 const PackedBytes &packed) {
  if (packed.memory == PackedBytes::Memory::pageable) {
    return bounce(way, placed, offset, packed);
  }
  const Spot own = placed.spot.after(offset);
  const Spot from = way == Way::pack ? own : Spot{packed.data};
  const Spot to = way == Way::pack ? Spot{packed.data} : own;
  const bool is_short = packed.bytes < least_own_copy;
  const bool engine_pays = takes_turns_ ? !(is_short && placed.company == Company::many)
                                        : is_short && placed.company == Company::none;
  if (engine_pays && packed.memory == PackedBytes::Memory::pinned && own.strides == nullptr &&
      copier_.copies()) {
    gpu_->device().copy_engine().copy({from.address, to.address, packed.bytes});
    engine_is_copying_ = true;
  } else {
    copy_on_device(from, to, packed.bytes);
  }
}

// Pinned memory is bounded, since giving any back would wait for the program's kernels.
void BlockPacker::bounce(Way way, const PlacedBlock &placed, size_t offset,
                         const PackedBytes &packed) {
  const std::shared_ptr<PoolBlock> slot = gpu_->slot_pool(false).take(bounce_bytes);
  for (size_t at = 0; at < packed.bytes; at += bounce_bytes) {
    const size_t bytes = std::min(bounce_bytes, packed.bytes - at);
    if (way == Way::unpack) {
      std::memcpy(slot->data(), packed.data + at, bytes);
    }
    move_on_device(way, placed, offset + at, {slot->data(), bytes, PackedBytes::Memory::pinned});
    for (const uint64_t ticket = launch(); !finished(ticket);) {
    }
    if (way == Way::pack) {
      std::memcpy(packed.data + at, slot->data(), bytes);
    }
  }
}

// The kernels take each stretch of pieces that is on their GPU.
void BlockPacker::move_by_pieces(Way way, const PlacedBlock &placed, const PackedBytes &packed) {
  Locator locator(process_.runtimes);
  RowCopier rows;
  size_t position = 0;
  size_t stretch_start = 0;
  const auto end_stretch = [&](size_t end) {
    if (end > stretch_start) {
      move_on_device(way, placed, stretch_start, packed.part(stretch_start, end - stretch_start));
    }
  };
  placed.block.visit_pieces(process_.host, [&](char *piece, size_t length) {
    const size_t at = keeps_holes_ ? piece - placed.block.first() : position;
    const size_t bytes = std::min(length, packed.bytes - std::min(at, packed.bytes));
    position += bytes;
    const Location location = locator.locate(piece);
    if (bytes == 0 || (gpu_ != nullptr && location.on_device() && gpu_->device().holds(location))) {
      return;
    }
    end_stretch(gpu_ != nullptr ? at : 0);
    stretch_start = position;
    char *const from = way == Way::pack ? piece : packed.data + at;
    char *const to = way == Way::pack ? packed.data + at : piece;
    if (location.on_device()) {
      rows.add(location, from, to, bytes);
    } else {
      std::memcpy(to, from, bytes);
    }
  });
  end_stretch(position);
  rows.flush();
}

uint64_t BlockPacker::launch() {
  for (const std::unique_ptr<Launcher> &launcher : launchers_) {
    if (launcher != nullptr) {
      ticket_ = std::max(ticket_, launcher->finish());
    }
  }
  return ticket_;
}

bool BlockPacker::finished(uint64_t ticket) {
  engine_is_copying_ = engine_is_copying_ && !gpu_->device().copy_engine().idle();
  return !engine_is_copying_ && watch_.finished(gpu_, ticket);
}

} // namespace gpuccl
