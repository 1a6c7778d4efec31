#include "stream/staging_copies.hpp"

#include "core/layout.hpp"
#include "stream/copier.hpp"

namespace gpuccl::stream {

Spot StagingCopies::spot_of(StreamSerializer &serializer, const Block &block) {
  if (block.contiguous()) {
    return {block.first()};
  }
  const auto layout = TypeLayout::of(host_, block.handle, block.type);
  const auto [known, is_new] = strides_.try_emplace(layout->id, layout->strides);
  if (const size_t bytes = layout->table.size() * sizeof(Piece); is_new && bytes > 0) {
    const Copy table{{take_pinned(bytes)}, {take_scratch(serializer, bytes)}, bytes};
    std::ranges::copy(layout->table, reinterpret_cast<Piece *>(table.from.address));
    known->second.table = reinterpret_cast<const Piece *>(table.to.address);
    tables_.push_back(table);
  }
  return {block.origin + layout->first, &known->second};
}

char *StagingCopies::take_pinned(size_t bytes) {
  const std::shared_ptr<PoolBlock> block = tracker_.pinned(bytes);
  holdings_.push_back(block);
  return block->data();
}

std::span<char> StagingCopies::place(StreamSerializer &serializer, const Block &block,
                                     unsigned use) {
  return block.contiguous() || block.bytes() == 0 ? std::span(block.first(), block.bytes())
                                                  : pack(serializer, block, use);
}

std::span<char> StagingCopies::pack(StreamSerializer &serializer, const Block &block,
                                    unsigned use) {
  char *const packed = take_scratch(serializer, block.bytes());
  pack(serializer, block, use, packed);
  return {packed, block.bytes()};
}

void StagingCopies::pack(StreamSerializer &serializer, const Block &block, unsigned use,
                         char *packed) {
  if (block.bytes() == 0) {
    return;
  }
  const Spot own = spot_of(serializer, block);
  if ((use & read) != 0) {
    before_.push_back({own, {packed}, block.bytes()});
  }
  if ((use & written) != 0) {
    after_.push_back({{packed}, own, block.bytes()});
  }
}

void StagingCopies::pack(StreamSerializer &serializer, const Buffer &buffer, unsigned use,
                         char *packed, size_t stride) {
  for (int index = 0; index < buffer.blocks(); ++index) {
    pack(serializer, buffer.block(index), use, packed + index * stride);
  }
}

void StagingCopies::launch(Streams &streams, Stream stream, const std::vector<Copy> &copies) {
  if (!copies.empty()) {
    Copier copier(streams, stream);
    for (const Copy &copy : copies) {
      copier.copy(copy.from, copy.to, copy.bytes);
    }
    copier.flush();
  }
}

void StagingCopies::launch_before(Streams &streams, Stream stream) const {
  for (const Scaling &scaling : first_) {
    streams.launch(stream, scaling);
  }
  launch(streams, stream, tables_);
  launch(streams, stream, before_);
}

void StagingCopies::launch_after(Streams &streams, Stream stream) const {
  launch(streams, stream, after_);
  for (const Scaling &scaling : last_) {
    streams.launch(stream, scaling);
  }
}

} // namespace gpuccl::stream
