// The common case of a Batch, one aligned or tiny move, in a kernel with nothing else in it. It is
// 1 µs sooner on small moves, and on large ones leaves room for twice the threads.
#pragma once

#include "kernels/fused/moves.hpp"

namespace gpuccl {

/// Unrolled, so that every address has a fixed place among the arguments. One that is found by an
/// index misses the constant cache only when its turn comes, which costs 2 µs with 8 targets.
template <class Op, class Access>
GPUCCL_SHARED void reduce_unit(const Solo &solo, uint64_t offset) {
  constexpr unsigned group = 8;
  Totals<Op, typename Access::Value> total{};
  GPUCCL_UNROLL
  for (unsigned first = 0; first < Solo::most_sources; first += group) {
    if (first >= solo.sources) {
      break;
    }
    typename Access::Value values[group] = {};
    GPUCCL_UNROLL
    for (unsigned i = 0; i < group; ++i) {
      if (first + i < solo.sources) {
        values[i] = Access::load(address_in(solo.words[2 * (first + i)]) + offset);
      }
    }
    GPUCCL_UNROLL
    for (unsigned i = 0; i < group; ++i) {
      if (first + i == 0) {
        total.start(values[i]);
      } else if (first + i < solo.sources) {
        total.add(values[i]);
      }
    }
  }
  const auto result = total.finish(solo.sources);
  GPUCCL_UNROLL
  for (unsigned i = 0; i < Solo::most_sources; ++i) {
    if (i >= solo.targets) {
      break;
    }
    Access::store(address_in(solo.words[2 * i + 1]) + offset, result);
  }
}

template <class Op> GPUCCL_SHARED void run_solo(const Solo &solo, unsigned block, unsigned thread) {
  if constexpr (std::is_same_v<Op, Copy>) {
    const unsigned threads = 1U << solo.tile_shift;
    const unsigned tile =
        block * (solo.block_threads >> solo.tile_shift) + (thread >> solo.tile_shift);
    if (tile >= solo.copy_tiles * solo.sources * solo.targets) {
      return;
    }
    const Transposed copy({solo.words, solo.sources, solo.targets}, solo.copy_tiles, solo.spread,
                          tile);
    const unsigned tile_bytes =
        threads * (solo.vector_end > 0 ? vectors_in_flight * vector_bytes : 1);
    const uint64_t begin = uint64_t{copy.tile} * tile_bytes;
    const Share share{begin,
                      static_cast<unsigned>(smaller<uint64_t>(tile_bytes, solo.bytes - begin)),
                      thread & (threads - 1), threads};
    if (solo.vector_end > 0) {
      copy_units<VectorAccess<uint32_t>, 1, vectors_in_flight>({copy.from}, {copy.to}, share);
    } else if (share.thread < share.bytes) {
      copy.to[begin + share.thread] = copy.from[begin + share.thread];
    }
  } else if constexpr (Op::vectorized) {
    using Single = AlignedElementAccess<typename Op::Element, typename Op::Word>;
    const uint64_t unit = uint64_t{block} * solo.block_threads + thread;
    const uint64_t after_vectors =
        solo.vector_end + (unit - solo.vector_end / vector_bytes) * Single::bytes;
    if (unit * vector_bytes < solo.vector_end) {
      reduce_unit<Op, VectorAccess<typename Op::Word>>(solo, unit * vector_bytes);
    } else if (after_vectors < solo.bytes) {
      reduce_unit<Op, Single>(solo, after_vectors);
    }
  }
}

} // namespace gpuccl
