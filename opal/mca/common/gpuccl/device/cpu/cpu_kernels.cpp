#include "device/cpu/cpu_kernels.hpp"

#include "kernels/arithmetic/reductions.hpp"
#include "kernels/fused/moves.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>

namespace gpuccl::cpu {
namespace {

/// Out of line, or the compiler puts in a slower copy of its own for a length that it can bound.
__attribute__((noinline)) void fetch(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
}

/// In stretches that stay in the first cache. memcpy fetches another core's lines several times
/// quicker than a loop does, and the fixed length of a line lets the compiler use vector registers.
template <class Op> void reduce_lines(const ListedOperands &operands, uint64_t bytes) {
  using Word = typename Op::Word;
  constexpr size_t line_bytes = 64;
  constexpr size_t stretch_bytes = 4096;
  using Line = Words<Word, line_bytes / sizeof(Word)>;
  std::array<Totals<Op, Line>, stretch_bytes / line_bytes> total;
  std::array<Line, stretch_bytes / line_bytes> next;
  uint64_t at = 0;
  for (size_t length = 0; Op::vectorized && at + line_bytes <= bytes; at += length) {
    length = std::min(stretch_bytes, (bytes - at) / line_bytes * line_bytes);
    const size_t lines = length / line_bytes;
    for (unsigned source = 0; source < operands.sources; ++source) {
      fetch(next.data(), operands.source(source) + at, length);
      for (size_t line = 0; line < lines; ++line) {
        source == 0 ? total[line].start(next[line]) : total[line].add(next[line]);
      }
    }
    for (size_t line = 0; line < lines; ++line) {
      next[line] = total[line].finish(operands.sources);
    }
    for (unsigned target = 0; target < operands.targets; ++target) {
      fetch(operands.target(target) + at, next.data(), length);
    }
  }
  for (; at < bytes; at += SingleAccess<Op>::bytes) {
    reduce_units<Op, SingleAccess<Op>, 1, 1>(operands, {at, SingleAccess<Op>::bytes, 0, 1});
  }
}

void copy_whole(const Move &move, const ListedOperands &operands) {
  const auto shape = static_cast<Shape>(move.shape);
  for (unsigned i = 0; transposes(shape) && i < copies_in(move); ++i) {
    const Transposed one(operands, 1, false, i);
    std::memcpy(one.to, one.from, move.bytes);
  }
  for (unsigned i = 0; shape == Shape::fan && i < move.targets; ++i) {
    std::memmove(operands.target(i), operands.source(0), move.bytes);
  }
}

} // namespace

void run_quickly(Reduction reduction, const Batch &batch) {
  visit_reduction(reduction, [&]<class Op>(Op) {
    for (const Move &move : std::span(batch.moves, batch.move_count)) {
      const ListedOperands operands{batch.words + move.first_word, move.sources, move.targets};
      if (static_cast<Shape>(move.shape) >= Shape::swap) {
        for (uint64_t tile = 0; tile <= (move.bytes - 1) >> batch.tile_shift; ++tile) {
          run_tile<Op>(batch, move.first_tile + tile, 0, 1);
        }
      } else if constexpr (std::is_same_v<Op, Copy>) {
        copy_whole(move, operands);
      } else {
        reduce_lines<Op>(operands, move.bytes);
      }
    }
  });
}

void run(Reduction reduction, Shape shape, std::span<const char *const> operands, size_t sources,
         size_t bytes) {
  const ListedOperands listed{reinterpret_cast<const uint64_t *>(operands.data()),
                              static_cast<unsigned>(sources),
                              static_cast<unsigned>(operands.size() - sources)};
  visit_reduction(reduction, [&]<class Op>(Op) {
    constexpr unsigned share_bytes = 1 << 30;
    for (uint64_t at = 0; shape == Shape::prefix && at < bytes; at += share_bytes) {
      reduce<Op, true>(listed, bytes, {at, share_bytes, 0, 1});
    }
    if (shape == Shape::fan) {
      reduce_lines<Op>(listed, bytes);
    }
  });
}

void run(Reduction reduction, const Batch &batch) {
  visit_reduction(reduction, [&]<class Op>(Op) {
    for (unsigned tile = 0; tile < batch.tiles; ++tile) {
      run_tile<Op>(batch, tile, 0, 1);
    }
  });
}

} // namespace gpuccl::cpu
