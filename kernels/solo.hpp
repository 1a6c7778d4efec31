// The common case of a Batch, one aligned or tiny move, in a kernel with nothing else in it. It is
// 1 µs sooner on small moves, and on large ones leaves room for twice the threads.
#pragma once

#include "kernels/moves.hpp"

namespace gpuccl {

template <class Op> GPUCCL_SHARED void run_solo(const Solo &solo, unsigned block, unsigned thread) {
  const ListedOperands operands{solo.words, solo.sources, solo.targets};
  if constexpr (std::is_same_v<Op, Copy>) {
    const unsigned threads = 1U << solo.tile_shift;
    const unsigned tile =
        block * (solo.block_threads >> solo.tile_shift) + (thread >> solo.tile_shift);
    if (tile >= solo.copy_tiles * solo.sources * solo.targets) {
      return;
    }
    const Transposed copy(operands, solo.copy_tiles, solo.spread, tile);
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
  } else if constexpr (!Op::has_holes) {
    using Single = AlignedElementAccess<typename Op::Element, typename Op::Word>;
    const uint64_t unit = uint64_t{block} * solo.block_threads + thread;
    const uint64_t after_vectors =
        solo.vector_end + (unit - solo.vector_end / vector_bytes) * Single::bytes;
    if (unit * vector_bytes < solo.vector_end) {
      reduce_units<Op, VectorAccess<typename Op::Word>, 8, 1>(
          operands, {unit * vector_bytes, vector_bytes, 0, 1});
    } else if (after_vectors < solo.bytes) {
      reduce_units<Op, Single, 8, 1>(operands, {after_vectors, Single::bytes, 0, 1});
    }
  }
}

} // namespace gpuccl
