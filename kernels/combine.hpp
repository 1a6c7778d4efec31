// The executor's arithmetic. It moves plain vectors, and picks the operator as it runs: the branch
// is the same for all threads, and saves a kernel for each reduction.
#pragma once

#include "kernels/reductions.hpp"
#include "kernels/vectors.hpp"

#include <tuple>

namespace gpuccl {

template <class Op> GPUCCL_SHARED Vector combined(const Vector &first, const Vector &second) {
  using Value = typename VectorAccess<typename Op::Word>::Value;
  Totals<Op, Value> total;
  total.start(same_bits<Value>(first));
  total.add(same_bits<Value>(second));
  return same_bits<Vector>(total.finish(2));
}

template <class... Ops> struct OpList {
  static constexpr unsigned count = sizeof...(Ops);

  template <class... More> using With = OpList<Ops..., More...>;
  template <class... T> using WithArithmetic = With<Sum<T>..., Product<T>...>;
  template <class... Format> using WithNarrowSums = With<InFloat<Format, Sum<float>>...>;
  template <class... T> using WithExtremes = With<Extreme<T, false>..., Extreme<T, true>...>;

  /// `count` if the list lacks it.
  static unsigned index_of(Reduction reduction) {
    unsigned found = count;
    visit_reduction(reduction, [&](auto op) {
      unsigned index = 0;
      ((found = std::is_same_v<decltype(op), Ops> ? index : found, ++index), ...);
    });
    return found;
  }

  /// Finds the chosen one by halving. Skipping the vectors past `bytes` also keeps the compiler
  /// from unpacking all of them at once, for which there are not enough registers.
  template <unsigned First = 0, unsigned End = count, unsigned Count, class Offsets>
  GPUCCL_SHARED static void combine(unsigned chosen, Vector (&totals)[Count],
                                    const Vector (&next)[Count], unsigned bytes,
                                    Offsets offset_of) {
    constexpr unsigned middle = (First + End) / 2;
    if constexpr (First == middle) {
      GPUCCL_UNROLL
      for (unsigned i = 0; i < Count; ++i) {
        if (offset_of(i) < bytes) {
          totals[i] = combined<std::tuple_element_t<First, std::tuple<Ops...>>>(totals[i], next[i]);
        }
      }
    } else if (chosen < middle) {
      combine<First, middle>(chosen, totals, next, bytes, offset_of);
    } else {
      combine<middle, End>(chosen, totals, next, bytes, offset_of);
    }
  }
};

/// The reductions that relay, but for averages, which do not go two operands at a time.
using Combiners =
    OpList<>::WithArithmetic<float, double, uint8_t, uint16_t, uint32_t, uint64_t>::WithExtremes<
        float, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
        uint64_t>::With<Bitwise<GPUCCL_OPERATOR_BIT_AND>, Bitwise<GPUCCL_OPERATOR_BIT_OR>,
                        Bitwise<GPUCCL_OPERATOR_BIT_XOR>,
                        Copy>::WithNarrowSums<Float16, BFloat16, Float8E4M3, Float8E5M2>;

} // namespace gpuccl
