// The executor's arithmetic. It moves plain vectors, and picks the operator as it runs: the branch
// is the same for all threads, and saves a kernel for each reduction.
#pragma once

#include "kernels/arithmetic/reductions.hpp"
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

/// For the sums of floats.
template <class Op> struct Quotient {
  static constexpr bool exists = std::is_same_v<Op, Sum<float>> || std::is_same_v<Op, Sum<double>>;

  GPUCCL_SHARED static Vector of(const Vector &vector, float divisor) {
    auto value = same_bits<typename VectorAccess<typename Op::Word>::Value>(vector);
    GPUCCL_UNROLL
    for (auto &word : value.word) {
      word = with_one_nan(word / divisor);
    }
    return same_bits<Vector>(value);
  }
};

template <class Format> struct Quotient<InFloat<Format, Sum<float>>> {
  using Op = InFloat<Format, Sum<float>>;
  static constexpr bool exists = true;

  GPUCCL_SHARED static Vector of(Vector vector, float divisor) {
    GPUCCL_UNROLL
    for (uint32_t &word : vector.word) {
      typename Op::Total total = Op::start(word);
      GPUCCL_UNROLL
      for (float &lane : total.lane) {
        lane /= divisor;
      }
      word = Op::finish(total, 1);
    }
    return vector;
  }
};

template <class... Ops> struct OpList {
  static constexpr unsigned count = sizeof...(Ops);

  template <class... More> using With = OpList<Ops..., More...>;
  template <class... T> using WithArithmetic = With<Sum<T>..., Product<T>...>;
  template <class... Format> using WithNarrowSums = With<InFloat<Format, Sum<float>>...>;
  template <class... T> using WithExtremes = With<Extreme<T, false>..., Extreme<T, true>...>;

  /// `count` if the list lacks it. An average has the place of its sum.
  static unsigned index_of(Reduction reduction) {
    const bool averages = reduction.op == GPUCCL_OPERATOR_AVERAGE;
    unsigned found = count;
    visit_reduction(
        {reduction.element, averages ? GPUCCL_OPERATOR_SUM : reduction.op}, [&](auto op) {
          using Op = decltype(op);
          unsigned index = 0;
          ((found = std::is_same_v<Op, Ops> && (!averages || Quotient<Op>::exists) ? index : found,
            ++index),
           ...);
        });
    return found;
  }

  template <unsigned Index = 0>
  GPUCCL_SHARED static Vector divide(unsigned chosen, const Vector &vector, float divisor) {
    if constexpr (Index == count) {
      return vector;
    } else {
      using Op = std::tuple_element_t<Index, std::tuple<Ops...>>;
      if constexpr (Quotient<Op>::exists) {
        if (chosen == Index) {
          return Quotient<Op>::of(vector, divisor);
        }
      }
      return divide<Index + 1>(chosen, vector, divisor);
    }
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

/// The common reductions.
using Combiners =
    OpList<>::WithArithmetic<float, double, uint8_t, uint16_t, uint32_t, uint64_t>::WithExtremes<
        float, double, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t, int64_t,
        uint64_t>::With<Bitwise<GPUCCL_OPERATOR_BIT_AND>, Bitwise<GPUCCL_OPERATOR_BIT_OR>,
                        Bitwise<GPUCCL_OPERATOR_BIT_XOR>,
                        Copy>::WithNarrowSums<Float16, BFloat16, Float8E4M3, Float8E5M2>;

} // namespace gpuccl
