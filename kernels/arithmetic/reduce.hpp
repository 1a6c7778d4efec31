// One thread's share of a reduction, for any size and alignment.
#pragma once

#include "kernels/arithmetic/reductions.hpp"
#include "kernels/fused/row.hpp"

namespace gpuccl {

template <unsigned N> using Count = std::integral_constant<unsigned, N>;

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
      Loaded<Access> values[Group * Depth] = {};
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
          store_unit<Access>(operands.target(target), share, at + unit * step, results[unit]);
        }
      }
    }
  }
}

/// Stores each total only after it has loaded the next source, which may be that target.
template <class Op, class Access, unsigned Depth, class Operands>
GPUCCL_SHARED void scan_units(const Operands &operands, Share share) {
  const unsigned step = share.threads * Access::bytes;
  GPUCCL_ROLLED
  for (unsigned at = share.thread * Access::bytes; at < share.bytes; at += step * Depth) {
    const auto inside = [&](unsigned unit) { return unit == 0 || at + unit * step < share.bytes; };
    Totals<Op, typename Access::Value> totals[Depth] = {};
    GPUCCL_ROLLED
    for (unsigned source = 0; source <= operands.sources; ++source) {
      Loaded<Access> next[Depth] = {};
      GPUCCL_UNROLL
      for (unsigned unit = 0; unit < Depth; ++unit) {
        if (source < operands.sources && inside(unit)) {
          next[unit] = Access::load(operands.source(source) + share.begin + at + unit * step);
        }
      }
      GPUCCL_UNROLL
      for (unsigned unit = 0; unit < Depth; ++unit) {
        if (source == 0) {
          totals[unit].start(next[unit]);
        } else if (inside(unit)) {
          store_unit<Access>(operands.target(source - 1), share, at + unit * step,
                             totals[unit].finish(source));
          totals[unit].add(next[unit]);
        }
      }
    }
  }
}

template <class Operands> GPUCCL_SHARED bool lines_up(const Operands &operands, unsigned element) {
  const unsigned first = misalignment(operands.target(0));
  unsigned differences = first % element;
  GPUCCL_ROLLED
  for (unsigned source = 0; source < operands.sources; ++source) {
    differences |= misalignment(operands.source(source)) ^ first;
  }
  GPUCCL_ROLLED
  for (unsigned target = 1; target < operands.targets; ++target) {
    differences |= misalignment(operands.target(target)) ^ first;
  }
  return differences == 0;
}

/// Reduces the sources into every target, or as a `prefix` move does. A target may be a source.
template <class Op, bool Prefix = false, class Operands>
GPUCCL_SHARED void reduce(const Operands &operands, uint64_t bytes, Share share) {
  using Single = SingleAccess<Op>;
  const auto in_units = [&](auto access, auto group, auto depth, Share part) GPUCCL_NO_CALL {
    if constexpr (Prefix) {
      scan_units<Op, decltype(access), decltype(depth)::value>(operands, part);
    } else {
      reduce_units<Op, decltype(access), decltype(group)::value, decltype(depth)::value>(operands,
                                                                                         part);
    }
  };
  if constexpr (Op::vectorized) {
    using Word = typename Op::Word;
    // Wide totals take the registers of a second vector.
    using Depth = Count<(sizeof(typename Fold<Op>::Total) > sizeof(Word) ? 1 : vectors_in_flight)>;
    const bool alike = lines_up(operands, Single::bytes);
    const char *anchor =
        misalignment(operands.target(0), Single::bytes) == 0 ? operands.target(0) : nullptr;
    const Cut cut = Cut::aligning(anchor, bytes, vector_bytes, alike ? 0 : vector_bytes);
    if (alike) {
      in_units(VectorAccess<Word>{}, Count<4>{}, Depth{}, cut.body_of(share));
    } else {
      in_units(UnalignedAccess<Word>{}, Count<2>{}, Depth{}, cut.body_of(share));
    }
    cut.edges(Single::bytes, share, [&](uint64_t at) {
      in_units(Single{}, Count<4>{}, Count<1>{}, {at, Single::bytes, 0, 1});
    });
  } else {
    in_units(Single{}, Count<2>{}, Count<1>{}, Cut{0, 0, bytes}.body_of(share));
  }
}

} // namespace gpuccl
