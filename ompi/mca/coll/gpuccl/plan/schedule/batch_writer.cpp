#include "plan/schedule/batch_writer.hpp"

#include "kernels/fused/moves.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace gpuccl {

uint64_t *BatchWriter::add(Shape shape, unsigned sources, unsigned targets, size_t bytes) {
  const unsigned words = (sources + targets) * (transposes(shape)           ? 2
                                                : shape == Shape::scattered ? scattered_words
                                                                            : 1);
  if (batch_.move_count == Batch::move_capacity ||
      batch_.word_count + words > Batch::word_capacity) {
    flush();
  }
  const uint16_t first_word = batch_.word_count;
  batch_.moves[batch_.move_count++] = {bytes,
                                       0,
                                       first_word,
                                       static_cast<uint16_t>(shape),
                                       static_cast<uint8_t>(sources),
                                       static_cast<uint8_t>(targets)};
  batch_.word_count += words;
  return batch_.words + first_word;
}

void BatchWriter::copy(const char *from, char *to, size_t bytes) {
  if (from != to && bytes > 0) {
    uint64_t *words = add(Shape::fan, 1, 1, bytes);
    words[0] = word_of(from);
    words[1] = word_of(to);
  }
}

void BatchWriter::copy(const Spot &from, const Spot &to, size_t bytes) {
  if (from.strides == nullptr && to.strides == nullptr) {
    return copy(from.address, to.address, bytes);
  }
  const auto end = [](const Spot &spot) {
    return Scattered{spot.address, spot.start, spot.strides != nullptr ? *spot.strides : Strides{}};
  };
  const std::array ends{end(from), end(to)};
  if (bytes > 0 && std::memcmp(ends.data(), &ends[1], sizeof(Scattered)) != 0) {
    std::memcpy(add(Shape::scattered, 1, 1, bytes), ends.data(), sizeof ends);
  }
}

void BatchWriter::spread(const char *from, std::span<const uint64_t> to, size_t bytes) {
  Move *last = batch_.move_count > 0 ? &batch_.moves[batch_.move_count - 1] : nullptr;
  if (last != nullptr && static_cast<Shape>(last->shape) == Shape::fan && last->bytes == bytes &&
      batch_.words[last->first_word] == word_of(from) && last->targets + to.size() <= UINT8_MAX &&
      batch_.word_count + to.size() <= Batch::word_capacity) {
    std::ranges::copy(to, batch_.words + batch_.word_count);
    last->targets += to.size();
    batch_.word_count += to.size();
    return;
  }
  uint64_t *words = add(Shape::fan, 1, to.size(), bytes);
  *words = word_of(from);
  std::ranges::copy(to, words + 1);
}

void BatchWriter::flush() {
  if (batch_.move_count > 0) {
    cut_into_tiles();
    launch(reduction_, batch_);
    clear();
  }
}

void BatchWriter::clear() {
  batch_.move_count = 0;
  batch_.word_count = 0;
}

// Small moves share a block, since a kernel of one block ends 0.7 µs sooner than one of two.
void BatchWriter::cut_into_tiles() {
  const std::span moves(batch_.moves, batch_.move_count);
  constexpr uint64_t thread_bytes = uint64_t{vector_bytes} * vectors_in_flight;
  uint64_t threads = 1;
  uint64_t copies = 0;
  uint64_t bytes = 0;
  for (const Move &move : moves) {
    const uint64_t for_edges =
        move.bytes % vector_bytes == 0 && static_cast<Shape>(move.shape) != Shape::scattered
            ? 1
            : std::min<uint64_t>(move.bytes, 32);
    threads = std::max({threads, for_edges, divide_up(move.bytes, thread_bytes)});
    copies += copies_in(move);
    bytes += move.bytes * copies_in(move);
  }
  threads = std::clamp<uint64_t>(std::bit_ceil(threads), block_threads / std::bit_ceil(copies),
                                 block_threads);
  // A search for a tile's move, or for its pieces, takes as long as one pass. A large batch with
  // either makes several. Any other is 5% quicker with one.
  const bool searches = std::ranges::any_of(moves, [&](const Move &move) {
    return static_cast<Shape>(move.shape) == Shape::scattered || move.bytes != moves[0].bytes;
  });
  const uint64_t passes = !searches || bytes < (8 << 20) ? 1 : bytes < (32 << 20) ? 2 : 4;
  batch_.tile_threads = static_cast<uint16_t>(threads);
  batch_.tile_shift = static_cast<uint16_t>(std::countr_zero(threads * thread_bytes * passes));
  batch_.tiles = 0;
  for (Move &move : moves) {
    move.first_tile = batch_.tiles;
    batch_.tiles += copies_in(move) * (((move.bytes - 1) >> batch_.tile_shift) + 1);
  }
  const uint32_t each = batch_.tiles / moves.size();
  const bool even =
      batch_.tiles == each * moves.size() && std::ranges::all_of(moves, [&](const Move &move) {
        return move.first_tile == each * (&move - moves.data());
      });
  batch_.move_tiles = even ? each : 0;
}

} // namespace gpuccl
