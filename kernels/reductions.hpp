// The arithmetic. A reduction has an Element, as it lies in memory, and a Word that it computes on.
// Narrow integers share a 32-bit Word, which keeps them at the speed of memory.
#pragma once

#include "kernels/work.hpp"

#include <type_traits>

namespace gpuccl {

struct Copy {
  using Element = uint8_t;
  using Word = uint32_t;
};

template <class T> struct Arithmetic {
  using Element = T;
  using Word = std::conditional_t<(sizeof(T) < 4), uint32_t, T>;
  static constexpr bool packed = sizeof(T) < 4;
  static constexpr unsigned bits = 8 * sizeof(T);
  static constexpr uint32_t lane_mask = bits == 8 ? 0xffU : 0xffffU;
  static constexpr uint32_t top_bits = bits == 8 ? 0x80808080U : 0x80008000U;
};

/// Integers are unsigned here: they wrap, and give the bits that signed ones would.
template <class T> struct Sum : Arithmetic<T> {
  using Word = typename Arithmetic<T>::Word;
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
    } else {
      return Greatest ? larger(a, b) : smaller(a, b);
    }
  }
};

template <class T, class Wrapping, class Visitor>
bool visit_arithmetic(gpuccl_operator op, Visitor &visitor) {
  switch (op) {
  case GPUCCL_OPERATOR_SUM: return visitor(Sum<Wrapping>{}), true;
  case GPUCCL_OPERATOR_PRODUCT: return visitor(Product<Wrapping>{}), true;
  case GPUCCL_OPERATOR_MIN: return visitor(Extreme<T, false>{}), true;
  case GPUCCL_OPERATOR_MAX: return visitor(Extreme<T, true>{}), true;
  default: return false;
  }
}

/// Calls `visitor` with a value of the type that implements `reduction`, if there is one.
template <class Visitor> bool visit_reduction(Reduction reduction, Visitor visitor) {
  const gpuccl_operator op = reduction.op;
  switch (reduction.element) {
  case GPUCCL_ELEMENT_I8: return visit_arithmetic<int8_t, uint8_t>(op, visitor);
  case GPUCCL_ELEMENT_U8: return visit_arithmetic<uint8_t, uint8_t>(op, visitor);
  case GPUCCL_ELEMENT_I16: return visit_arithmetic<int16_t, uint16_t>(op, visitor);
  case GPUCCL_ELEMENT_U16: return visit_arithmetic<uint16_t, uint16_t>(op, visitor);
  case GPUCCL_ELEMENT_I32: return visit_arithmetic<int32_t, uint32_t>(op, visitor);
  case GPUCCL_ELEMENT_U32: return visit_arithmetic<uint32_t, uint32_t>(op, visitor);
  case GPUCCL_ELEMENT_I64: return visit_arithmetic<int64_t, uint64_t>(op, visitor);
  case GPUCCL_ELEMENT_U64: return visit_arithmetic<uint64_t, uint64_t>(op, visitor);
  case GPUCCL_ELEMENT_F32: return visit_arithmetic<float, float>(op, visitor);
  case GPUCCL_ELEMENT_F64: return visit_arithmetic<double, double>(op, visitor);
  default: return reduction.copies() && (visitor(Copy{}), true);
  }
}

} // namespace gpuccl
