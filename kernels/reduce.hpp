// One thread's share of a reduction, for any size and alignment.
#pragma once

#include "kernels/reductions.hpp"
#include "kernels/sweep.hpp"

namespace gpuccl {

/// Keeps `Group` sources times `Depth` units in flight, and reduces in the order of the sources.
template <class Op, class Access, unsigned Group, unsigned Depth, class Operands>
GPUCCL_SHARED void reduce_units(const Operands &operands, Share share) {
  using Value = typename Access::Value;
  const unsigned step = share.threads * Access::bytes;
  GPUCCL_ROLLED
  for (unsigned at = share.thread * Access::bytes; at < share.bytes; at += step * Depth) {
    const auto inside = [&](unsigned unit) { return unit == 0 || at + unit * step < share.bytes; };
    const uint64_t offset = share.begin + at;
    Totals<Op, Value> totals[Depth] = {};
    GPUCCL_ROLLED
    for (unsigned first = 0; first < operands.sources; first += Group) {
      Value values[Group * Depth] = {};
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Group * Depth; ++i) {
        if (first + i / Depth < operands.sources && inside(i % Depth)) {
          values[i] = Access::load(operands.source(first + i / Depth) + offset + i % Depth * step);
        }
      }
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Group * Depth; ++i) {
        if (first + i / Depth == 0) {
          totals[i % Depth].start(values[i]);
        } else if (first + i / Depth < operands.sources) {
          totals[i % Depth].add(values[i]);
        }
      }
    }
    Value results[Depth];
    GPUCCL_UNROLL
    for (unsigned unit = 0; unit < Depth; ++unit) {
      results[unit] = totals[unit].finish(operands.sources);
    }
    GPUCCL_ROLLED
    for (unsigned target = 0; target < operands.targets; ++target) {
      GPUCCL_UNROLL
      for (unsigned unit = 0; unit < Depth; ++unit) {
        if (inside(unit)) {
          Access::store(operands.target(target) + offset + unit * step, results[unit]);
        }
      }
    }
  }
}

template <class Operands> GPUCCL_SHARED bool targets_line_up(const Operands &operands) {
  bool alike = true;
  GPUCCL_ROLLED
  for (unsigned target = 1; target < operands.targets; ++target) {
    alike &= misalignment(operands.target(target)) == misalignment(operands.target(0));
  }
  return alike;
}

template <class Op, class Operands>
GPUCCL_SHARED void reduce_in_vectors(const Operands &operands, uint64_t bytes, Share share) {
  using Word = typename Op::Word;
  using Single = SingleAccess<Op>;
  // Wide totals take the registers of a second vector.
  constexpr unsigned depth =
      sizeof(typename Fold<Op>::Total) > sizeof(Word) ? 1 : vectors_in_flight;

  bool shifted = false;
  GPUCCL_ROLLED
  for (unsigned source = 0; source < operands.sources; ++source) {
    shifted |= misalignment(operands.source(source)) != misalignment(operands.target(0));
  }
  const Cut cut =
      Cut::aligning(operands.target(0), bytes, vector_bytes, shifted ? vector_bytes : 0);
  if (shifted) {
    reduce_units<Op, ShiftedAccess<Word>, 2, depth>(operands, cut.body_of(share));
  } else {
    reduce_units<Op, VectorAccess<Word>, 4, depth>(operands, cut.body_of(share));
  }
  cut.edges(Single::bytes, share, [&](uint64_t at) {
    reduce_units<Op, Single, 4, 1>(operands, {at, Single::bytes, 0, 1});
  });
}

/// Reduces the sources into every target. A target may be one of the sources.
template <class Op, class Operands>
GPUCCL_SHARED void reduce(const Operands &operands, uint64_t bytes, Share share) {
  using Single = SingleAccess<Op>;
  if constexpr (Op::vectorized) {
    if (misalignment(operands.target(0), Single::bytes) == 0 && targets_line_up(operands)) {
      return reduce_in_vectors<Op>(operands, bytes, share);
    }
  }
  constexpr unsigned depth = !Op::vectorized ? 1 : Single::bytes <= 4 ? 4 : vectors_in_flight;
  reduce_units<Op, Single, 2, depth>(operands, Cut{0, 0, bytes}.body_of(share));
}

/// Stores each total only after it has loaded the next source, which may be that target.
template <class Op, class Access, class Operands>
GPUCCL_SHARED void scan_units(const Operands &operands, Share share) {
  GPUCCL_ROLLED
  for (unsigned at = share.thread * Access::bytes; at < share.bytes;
       at += share.threads * Access::bytes) {
    const uint64_t offset = share.begin + at;
    auto next = Access::load(operands.source(0) + offset);
    Totals<Op, typename Access::Value> total;
    total.start(next);
    GPUCCL_ROLLED
    for (unsigned target = 0; target < operands.targets; ++target) {
      if (target + 1 < operands.sources) {
        next = Access::load(operands.source(target + 1) + offset);
      }
      Access::store(operands.target(target) + offset, total.finish(target + 1));
      total.add(next);
    }
  }
}

template <class Op, class Operands>
GPUCCL_SHARED void scan(const Operands &operands, uint64_t bytes, Share share) {
  using Single = SingleAccess<Op>;
  if constexpr (Op::vectorized) {
    const unsigned first = misalignment(operands.target(0));
    bool alike = first % Single::bytes == 0;
    GPUCCL_ROLLED
    for (unsigned i = 0; i < operands.targets; ++i) {
      alike &=
          misalignment(operands.source(i)) == first && misalignment(operands.target(i)) == first;
    }
    if (alike) {
      const Cut cut = Cut::aligning(operands.target(0), bytes, vector_bytes);
      scan_units<Op, VectorAccess<typename Op::Word>>(operands, cut.body_of(share));
      return cut.edges(Single::bytes, share, [&](uint64_t at) {
        scan_units<Op, Single>(operands, {at, Single::bytes, 0, 1});
      });
    }
  }
  scan_units<Op, Single>(operands, Cut{0, 0, bytes}.body_of(share));
}

} // namespace gpuccl
