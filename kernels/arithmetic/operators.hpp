// The arithmetic. A reduction has an Element, as it lies in memory, and a Word that it computes on.
// Narrow integers share a 32-bit Word, which keeps them at the speed of memory.
#pragma once

#include "kernels/arithmetic/wide_floats.hpp"
#include "kernels/work.hpp"

#include <type_traits>

namespace gpuccl {

struct AnyOp {
  /// The element has bytes that are not the program's to lose.
  static constexpr bool has_holes = false;
  /// It is common enough to be worth kernels of its own.
  static constexpr bool relays = true;
  /// It is worth the code that works on whole vectors.
  static constexpr bool vectorized = true;
  /// It can make a NaN, whose bits then differ between processors.
  static constexpr bool rounds = false;
};

struct Copy : AnyOp {
  using Element = uint8_t;
  using Word = uint32_t;
  GPUCCL_SHARED static Word apply(Word first, Word /*second*/) { return first; }
};

template <class T> struct Arithmetic : AnyOp {
  using Element = T;
  using Word = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;
  static constexpr bool relays = !is_wide<T>;
  static constexpr bool vectorized = !is_wide<T>;
  static constexpr bool packed = sizeof(T) < 4;
  static constexpr unsigned bits = 8 * sizeof(T);
  static constexpr uint32_t lane_mask = bits == 8 ? 0xffU : 0xffffU;
  static constexpr uint32_t top_bits = bits == 8 ? 0x80808080U : 0x80008000U;
};

/// Integers are unsigned here: they wrap, and give the bits that signed ones would.
template <class T> struct Sum : Arithmetic<T> {
  using Word = typename Arithmetic<T>::Word;
  static constexpr bool rounds = !std::is_integral_v<T>;
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    if constexpr (Sum::packed) {
      constexpr uint32_t top = Sum::top_bits;
      return ((a & ~top) + (b & ~top)) ^ ((a ^ b) & top);
    } else {
      return a + b;
    }
  }
};

template <class T> struct Product : Arithmetic<T> {
  using Word = typename Arithmetic<T>::Word;
  static constexpr bool rounds = !std::is_integral_v<T>;
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    if constexpr (Product::packed) {
      Word result = 0;
      GPUCCL_UNROLL
      for (unsigned shift = 0; shift < 32; shift += Product::bits) {
        const uint32_t lane = Product::lane_mask << shift;
        result |= ((a & lane) * (b >> shift)) & lane;
      }
      return result;
    } else {
      return a * b;
    }
  }
};

template <class T> GPUCCL_SHARED bool is_nan(T value) {
  return value != value; // NOLINT(misc-redundant-expression)
}

/// Floats follow IEEE 754's minimum and maximum: NaN wins, and -0 is below +0.
template <class T, bool Greatest> struct Extreme : Arithmetic<T> {
  using Word = typename Arithmetic<T>::Word;
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    if constexpr (Extreme::packed) {
      constexpr uint32_t top = Extreme::top_bits;
      const uint32_t low_bits_at_least = (a | top) - (b & ~top);
      const uint32_t by_top_bit = std::is_signed_v<T> ? b : a;
      const uint32_t at_least = (((a ^ b) & by_top_bit) | (~(a ^ b) & low_bits_at_least)) & top;
      const uint32_t lanes = (at_least >> (Extreme::bits - 1)) * Extreme::lane_mask;
      return Greatest ? (a & lanes) | (b & ~lanes) : (b & lanes) | (a & ~lanes);
    } else if constexpr (std::is_floating_point_v<T>) {
      using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
      if (a == b) {
        const auto x = same_bits<Bits>(a);
        const auto y = same_bits<Bits>(b);
        return same_bits<T>(Greatest ? x & y : x | y);
      }
      return is_nan(a) || (Greatest ? a > b : a < b) ? a : b;
    } else if constexpr (is_wide<T>) {
      const bool below = a == b ? is_negative(a) : a < b;
      return is_nan(a) || (!is_nan(b) && below != Greatest) ? a : b;
    } else {
      return Greatest ? larger(a, b) : smaller(a, b);
    }
  }
};

template <gpuccl_operator Which> struct Bitwise : AnyOp {
  using Element = uint8_t;
  using Word = uint32_t;
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    return Which == GPUCCL_OPERATOR_BIT_AND  ? a & b
           : Which == GPUCCL_OPERATOR_BIT_OR ? a | b
                                             : a ^ b;
  }
};

template <class T, gpuccl_operator OnBits> struct Logical : Arithmetic<T> {
  using Word = typename Arithmetic<T>::Word;
  static constexpr bool relays = false;
  GPUCCL_SHARED static uint32_t truth(Word value) {
    if constexpr (Logical::packed) {
      constexpr uint32_t top = Logical::top_bits;
      return ((((value & ~top) + ~top) | value) & top) >> (Logical::bits - 1);
    } else {
      return value != 0 ? 1 : 0;
    }
  }
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    return Bitwise<OnBits>::apply(truth(a), truth(b));
  }
};

template <class First, class Second> struct Pair {
  First first;
  Second second;
};

template <class T> struct ComplexProduct : AnyOp {
  using Element = Pair<T, T>;
  using Word = Element;
  static constexpr bool relays = false;
  static constexpr bool vectorized = !is_wide<T>;
  static constexpr bool rounds = true;
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    return {a.first * b.first - a.second * b.second, a.first * b.second + a.second * b.first};
  }
};

/// Of equal values, the lower index wins.
template <class Value, class Index, bool Greatest> struct ExtremeIndex : AnyOp {
  using Element = Pair<Value, Index>;
  using Word = Element;
  static constexpr bool has_holes = sizeof(Element) > sizeof(Value) + sizeof(Index);
  static constexpr bool vectorized = !has_holes;
  static constexpr bool relays = false;
  GPUCCL_SHARED static Word apply(Word a, Word b) {
    const bool better = Greatest ? b.first > a.first : b.first < a.first;
    const bool takes = better || (b.first == a.first && b.second < a.second);
    return {takes ? b.first : a.first, takes ? b.second : a.second};
  }
};

} // namespace gpuccl
