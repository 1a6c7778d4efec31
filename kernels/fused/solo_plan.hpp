// Host code that says whether a Batch can run as a Solo, and in which blocks.
#pragma once

#include "kernels/arithmetic/reductions.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl {

/// Above this many blocks, one write after a kernel is quicker than each block counting itself.
constexpr unsigned most_counted_blocks = 256;

/// Returns the blocks to launch, or zero if the batch needs the general kernel.
inline unsigned plan_solo(Reduction reduction, const Batch &batch, Solo &solo) {
  constexpr uint64_t most_single_units = 1024;
  const Move &move = batch.moves[0];
  const auto shape = static_cast<Shape>(move.shape);
  const bool is_one_copy = reduction.copies() && shape == Shape::fan && move.targets == 1;
  if (batch.move_count > 1 || batch.word_count > Solo::word_capacity ||
      std::max(move.sources, move.targets) > Solo::most_sources ||
      (reduction.copies() ? !transposes(shape) && !is_one_copy : shape != Shape::fan)) {
    return 0;
  }
  uint64_t address_bits = reduction.copies() ? move.bytes : 0;
  if (is_one_copy) { // As a transpose, whose strides are never used.
    solo.words[1] = solo.words[3] = 0;
  }
  for (unsigned i = 0; i < batch.word_count; ++i) {
    const unsigned place = is_one_copy          ? 2 * i
                           : reduction.copies() ? i
                           : i < move.sources   ? 2 * i
                                                : 2 * (i - move.sources) + 1;
    address_bits |= solo.words[place] = batch.words[i];
  }
  const ReductionFacts facts = facts_of(reduction);
  const uint64_t element = facts.element_bytes;
  solo.bytes = move.bytes;
  solo.vector_end = address_bits % vector_bytes == 0 ? move.bytes / vector_bytes * vector_bytes : 0;
  solo.sources = move.sources;
  solo.targets = move.targets;
  solo.spread = shape == Shape::spread_transpose;
  const uint64_t singles = (move.bytes - solo.vector_end) / element;
  if (singles > most_single_units || address_bits % element != 0 || !facts.vectorized) {
    return 0;
  }

  uint64_t threads = singles + divide_up<uint64_t>(solo.vector_end / vector_bytes,
                                                   reduction.copies() ? vectors_in_flight : 1);
  if (reduction.copies()) {
    const uint64_t tile_threads = std::min<uint64_t>(std::bit_ceil(threads), block_threads);
    solo.tile_shift = static_cast<uint8_t>(std::countr_zero(tile_threads));
    solo.copy_tiles = static_cast<uint32_t>(divide_up(threads, tile_threads));
    threads = tile_threads * solo.copy_tiles * move.sources * move.targets;
  }
  // Few, wide blocks end soonest. Many narrow ones keep memory busiest.
  const bool wide =
      threads > block_threads && threads <= uint64_t{most_counted_blocks} * wide_block_threads;
  solo.block_threads = wide ? wide_block_threads : block_threads;
  return static_cast<unsigned>(divide_up<uint64_t>(threads, solo.block_threads));
}

} // namespace gpuccl
