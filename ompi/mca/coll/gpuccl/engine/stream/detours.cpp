#include "engine/stream/detours.hpp"

#include "engine/layout.hpp"
#include "engine/stream/copier.hpp"

namespace gpuccl::stream {

Spot Detours::spot_of(Strand &strand, const Block &block) {
  if (block.contiguous()) {
    return {block.first()};
  }
  const auto layout = TypeLayout::of(host_, block.handle, block.type);
  const auto [known, is_new] = strides_.try_emplace(layout->id, layout->strides);
  if (const size_t bytes = layout->table.size() * sizeof(Piece); is_new && bytes > 0) {
    const Copy table{{lend_(bytes)}, {strand.on_device.take(bytes)}, bytes};
    std::ranges::copy(layout->table, reinterpret_cast<Piece *>(table.from.address));
    known->second.table = reinterpret_cast<const Piece *>(table.to.address);
    tables_.push_back(table);
  }
  return {block.origin + layout->first, &known->second};
}

void Detours::add(Spot own, Spot other, size_t bytes, unsigned use, const uint64_t *guard) {
  if ((use & read) != 0) {
    before_.push_back({own, other, bytes, guard});
  }
  if ((use & written) != 0) {
    after_.push_back({other, own, bytes, guard});
  }
}

std::span<char> Detours::pack(Strand &strand, const Block &block, unsigned use) {
  char *const packed = strand.on_device.take(block.bytes());
  add(spot_of(strand, block), {packed}, block.bytes(), use);
  return {packed, block.bytes()};
}

ptrdiff_t Detours::mirror(Strand &strand, std::span<const std::pair<Block, unsigned>> blocks,
                          const uint64_t *guard) {
  intptr_t low = INTPTR_MAX;
  intptr_t high = INTPTR_MIN;
  for (const auto &[block, use] : blocks) {
    if (block.bytes() > 0) {
      const auto first = reinterpret_cast<intptr_t>(block.first());
      const intptr_t last = first + static_cast<ptrdiff_t>(block.count - 1) * block.type.extent;
      low = std::min({low, first, last});
      high = std::max(high, std::max(first, last) + std::max(block.type.span, block.type.extent));
    }
  }
  if (low > high) {
    return 0;
  }
  low -= low % 256; // Keeps the alignment.
  const ptrdiff_t shift = reinterpret_cast<intptr_t>(strand.on_host.take(high - low)) - low;
  for (const auto &[block, use] : blocks) {
    if (block.bytes() > 0) {
      const Spot own = spot_of(strand, block);
      add(own, {own.address + shift, own.strides}, block.bytes(), use, guard);
    }
  }
  return shift;
}

gpuccl_call Detours::mirror(Strand &strand, const Collective &collective, const uint64_t *guard) {
  std::vector<std::pair<Block, unsigned>> blocks;
  const auto list = [&](const Buffer &buffer, Use use) {
    for (int index = 0; index < buffer.blocks(); ++index) {
      blocks.emplace_back(buffer.block(index), use);
    }
  };
  const auto move = [&](gpuccl_arguments &arguments) {
    arguments.base =
        static_cast<char *>(arguments.base) + mirror(strand, std::exchange(blocks, {}), guard);
  };
  gpuccl_call call = collective.call;
  list(collective.send, read);
  const bool one_buffer = collective.in_place || call.kind == gpuccl_bcast;
  if (!one_buffer) {
    move(call.send);
  }
  list(collective.recv, written);
  move(call.recv);
  call.send.base = call.kind == gpuccl_bcast ? call.recv.base : call.send.base;
  return call;
}

void Detours::launch(Streams &streams, Stream stream, const std::vector<Copy> &copies) {
  if (!copies.empty()) {
    Copier copier(streams, stream);
    for (const Copy &copy : copies) {
      copier.guard_with(copy.guard);
      copier.copy(copy.from, copy.to, copy.bytes);
    }
    copier.flush();
  }
}

void Detours::launch_before(Streams &streams, Stream stream) const {
  launch(streams, stream, tables_);
  launch(streams, stream, before_);
}

void Detours::launch_after(Streams &streams, Stream stream) const {
  launch(streams, stream, after_);
}

} // namespace gpuccl::stream
