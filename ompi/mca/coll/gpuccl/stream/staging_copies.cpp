#include "stream/staging_copies.hpp"

#include "core/layout.hpp"
#include "stream/copier.hpp"

#include <cstring>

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

// The kernels multiply arrays, so the factor is spread over one that all stretches of the input
// share.
char *StagingCopies::scale(StreamSerializer &serializer, std::span<const char> input,
                           gpuccl_element element, const gpuccl_factor &factor) {
  const Reduction product{element, GPUCCL_OPERATOR_PRODUCT};
  const size_t element_bytes = facts_of(product).element_bytes;
  char *one = static_cast<char *>(factor.address);
  if (one == nullptr) {
    char *const pinned = take_pinned(element_bytes);
    std::memcpy(pinned, &factor.bits, element_bytes);
    one = take_scratch(serializer, element_bytes);
    tables_.push_back({{pinned}, {one}, element_bytes});
  }
  Strides &repeat = repeats_.emplace_front();
  repeat.run_bytes = repeat.alignment_bits = element_bytes;
  const size_t stretch =
      std::min(input.size(), round_up<size_t>(input.size() / Batch::move_capacity + 1, 64 << 10));
  char *const factors = take_scratch(serializer, stretch);
  before_.push_back({{one, &repeat}, {factors}, stretch});
  char *const scaled = take_scratch(serializer, input.size());
  for (size_t at = 0; at < input.size(); at += stretch) {
    products_.push_back({product,
                         {word_of(&input[at]), word_of(factors), word_of(scaled + at)},
                         std::min(stretch, input.size() - at)});
  }
  return scaled;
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
  launch(streams, stream, tables_);
  launch(streams, stream, before_);
  if (!products_.empty()) {
    Copier copier(streams, stream);
    for (const Product &product : products_) {
      copier.switch_to(product.reduction);
      std::ranges::copy(product.words, copier.add(Shape::fan, 2, 1, product.bytes));
    }
    copier.flush();
  }
}

void StagingCopies::launch_after(Streams &streams, Stream stream) const {
  launch(streams, stream, after_);
}

} // namespace gpuccl::stream
