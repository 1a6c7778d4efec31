// Runs one tile of a Batch. This is `fused`, and `direct` over mapped buffers.
//
//     rank 0's buffer --+                +--> rank 0's result
//     rank 1's buffer --+--> one kernel -+--> rank 1's result
//
// Invariant: the hosts have seen every operand ready before the launch, so it has no flags and
// never waits.
#pragma once

#include "kernels/arithmetic/reduce.hpp"
#include "kernels/fused/strides.hpp"

namespace gpuccl {

GPUCCL_SHARED char *address_in(uint64_t word) {
  return reinterpret_cast<char *>(word); // NOLINT(performance-no-int-to-ptr)
}

struct ListedOperands {
  const uint64_t *words;
  unsigned sources;
  unsigned targets;

  [[nodiscard]] GPUCCL_SHARED const char *source(unsigned i) const { return address_in(words[i]); }
  [[nodiscard]] GPUCCL_SHARED char *target(unsigned i) const {
    return address_in(words[sources + i]);
  }
};

/// The copy that a tile of a transpose belongs to, and the tile's place in it. Unless they are
/// spread, the copies go one after another, which is 5% quicker within one memory.
struct Transposed {
  const char *from;
  char *to;
  unsigned tile;

  GPUCCL_SHARED Transposed(const char *from, char *to, unsigned tile)
      : from(from), to(to), tile(tile) {}
  GPUCCL_SHARED Transposed(const ListedOperands &operands, unsigned copy_tiles, bool spread,
                           unsigned move_tile) {
    const unsigned source = move_tile / (copy_tiles * operands.targets);
    const unsigned in_row = move_tile - source * copy_tiles * operands.targets;
    const unsigned inner = spread ? operands.targets : copy_tiles;
    const unsigned target = spread ? in_row % inner : in_row / inner;
    const uint64_t *row = operands.words + size_t{2} * source;
    const uint64_t *column = operands.words + size_t{2} * (operands.sources + target);
    from = address_in(row[0] + target * row[1]);
    to = address_in(column[0] + source * column[1]);
    tile = spread ? in_row / inner : in_row % inner;
  }
};

GPUCCL_SHARED unsigned move_of_tile(const Batch &batch, unsigned tile) {
  if (batch.move_tiles > 0) {
    return tile / batch.move_tiles;
  }
  unsigned low = 0;
  for (unsigned high = batch.move_count; high - low > 1;) {
    const unsigned middle = (low + high) / 2;
    if (batch.moves[middle].first_tile <= tile) {
      low = middle;
    } else {
      high = middle;
    }
  }
  return low;
}

/// Copies of a move that have tiles of their own.
GPUCCL_SHARED unsigned copies_in(const Move &move) {
  return transposes(static_cast<Shape>(move.shape)) ? move.sources * move.targets : 1;
}

template <class Op>
GPUCCL_SHARED void run_tile(const Batch &batch, unsigned tile, unsigned thread, unsigned threads) {
  const Move move = batch.moves[move_of_tile(batch, tile)];
  const auto shape = static_cast<Shape>(move.shape);
  const ListedOperands operands{batch.words + move.first_word, move.sources, move.targets};
  const auto share_of = [&](uint64_t index) {
    return Share{index << batch.tile_shift, 1U << batch.tile_shift, thread, threads};
  };
  tile -= move.first_tile;

  if constexpr (!std::is_same_v<Op, Copy>) {
    if (shape == Shape::prefix) {
      reduce<Op, true>(operands, move.bytes, share_of(tile));
    } else {
      reduce<Op>(operands, move.bytes, share_of(tile));
    }
  } else if (transposes(shape) || (shape == Shape::fan && move.targets == 1)) {
    const auto copy_tiles = static_cast<unsigned>((move.bytes - 1) >> batch.tile_shift) + 1;
    const Transposed one =
        transposes(shape) ? Transposed(operands, copy_tiles, shape == Shape::spread_transpose, tile)
                          : Transposed(operands.source(0), operands.target(0), tile);
    copy(one.from, one.to, move.bytes, share_of(one.tile));
  } else if (shape == Shape::scattered) {
    const auto *ends = reinterpret_cast<const Scattered *>(operands.words);
    copy_scattered(ends[0], ends[1], move.bytes, share_of(tile));
  } else if (shape == Shape::swap) {
    swap({operands.source(0), operands.source(1)}, {operands.target(0), operands.target(1)},
         move.bytes, share_of(tile));
  } else {
    reduce<Copy>(operands, move.bytes, share_of(tile));
  }
}

/// One thread of a block that has as many tiles as fit it.
template <class Op>
GPUCCL_SHARED void run_tiles(const Batch &batch, unsigned block, unsigned thread) {
  const unsigned threads = batch.tile_threads;
  const unsigned tile = block * (block_threads / threads) + thread / threads;
  if (tile < batch.tiles) {
    run_tile<Op>(batch, tile, thread % threads, threads);
  }
}

} // namespace gpuccl
