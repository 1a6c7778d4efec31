#include "device/cpu/cpu_kernels.hpp"

#include "kernels/moves.hpp"
#include "kernels/relay.hpp"

#include <cstring>
#include <span>

namespace gpuccl::cpu {
namespace {

struct OneThread {
  static unsigned thread() { return 0; }
  static unsigned threads() { return 1; }
  static bool all(bool value) { return value; }
};

/// The fixed length lets the compiler use vector registers.
template <class Op> void reduce_lines(const ListedOperands &operands, uint64_t bytes) {
  using Word = typename Op::Word;
  constexpr unsigned line_bytes = 64;
  using Line = Words<Word, line_bytes / sizeof(Word)>;
  uint64_t at = 0;
  for (; at + line_bytes <= bytes; at += line_bytes) {
    Line total;
    std::memcpy(&total, operands.source(0) + at, line_bytes);
    for (unsigned source = 1; source < operands.sources; ++source) {
      Line next;
      std::memcpy(&next, operands.source(source) + at, line_bytes);
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Line::count; ++i) {
        total.word[i] = Op::apply(total.word[i], next.word[i]);
      }
    }
    for (unsigned target = 0; target < operands.targets; ++target) {
      std::memcpy(operands.target(target) + at, &total, line_bytes);
    }
  }
  reduce_units<Op, ElementAccess<typename Op::Element, Word>, 1, 1>(
      operands, {at, static_cast<unsigned>(bytes - at), 0, 1});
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
  constexpr unsigned part = 1 << 30;
  for (uint64_t at = 0; shape == Shape::swap && at < move.bytes; at += part) {
    swap({operands.source(0), operands.source(1)}, {operands.target(0), operands.target(1)},
         move.bytes, {at, part, 0, 1});
  }
}

} // namespace

void run_quickly(Reduction reduction, const Batch &batch) {
  visit_reduction(reduction, [&]<class Op>(Op) {
    for (const Move &move : std::span(batch.moves, batch.move_count)) {
      const ListedOperands operands{batch.words + move.first_word, move.sources, move.targets};
      if constexpr (std::is_same_v<Op, Copy>) {
        copy_whole(move, operands);
      } else {
        reduce_lines<Op>(operands, move.bytes);
      }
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

bool run(Reduction reduction, const Relay &relay) {
  bool finished = true;
  visit_reduction(reduction, [&]<class Op>(Op) {
    for (unsigned block = 0; block < relay.blocks; ++block) {
      finished &= RelayBlock<Op, OneThread>(relay, block).run();
    }
  });
  return finished;
}

} // namespace gpuccl::cpu
