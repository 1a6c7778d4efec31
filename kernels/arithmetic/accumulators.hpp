// Reductions of many operands. Those that need more than a Word on the way have a Total.
#pragma once

#include "kernels/arithmetic/narrow_floats.hpp"
#include "kernels/arithmetic/operators.hpp"

namespace gpuccl {

template <class T> GPUCCL_SHARED T with_one_nan(T value) {
  if constexpr (std::is_same_v<T, float>) {
    return is_nan(value) ? same_bits<float>(0x7fc00000U) : value;
  } else if constexpr (std::is_same_v<T, double>) {
    return is_nan(value) ? same_bits<double>(uint64_t{0x7ff8} << 48) : value;
  } else {
    return value;
  }
}

template <class T> GPUCCL_SHARED Pair<T, T> with_one_nan(Pair<T, T> value) {
  return {with_one_nan(value.first), with_one_nan(value.second)};
}

/// A total starts from the first operand, adds the others in order, and is finished into a Word.
template <class Op, class = void> struct Fold {
  using Word = typename Op::Word;
  using Total = Word;
  /// Whether partial results may travel as elements, and lose nothing that the Total would keep.
  static constexpr bool pairwise = true;

  GPUCCL_SHARED static Total start(Word word) { return word; }
  GPUCCL_SHARED static Total add(Total total, Word word) { return Op::apply(total, word); }
  GPUCCL_SHARED static Word finish(Total total, unsigned operands) {
    return Op::rounds && operands > 1 ? with_one_nan(total) : total;
  }
};

template <class Op> struct Fold<Op, std::void_t<typename Op::Total>> : Op {
  static constexpr bool pairwise = false;
};

template <class T> struct RealAverage : Arithmetic<T> {
  using Total = T;
  static constexpr bool rounds = true;

  GPUCCL_SHARED static T start(T word) { return word; }
  GPUCCL_SHARED static T add(T total, T word) { return total + word; }
  GPUCCL_SHARED static T finish(T total, unsigned operands) {
    return with_one_nan(total / static_cast<T>(operands));
  }
};

/// Exact, and cut towards zero. The halves of the operands are summed apart, so nothing overflows.
template <class T> struct IntegerAverage : AnyOp {
  using Element = T;
  using Word = T;
  using Total = Pair<int64_t, uint64_t>;
  static constexpr bool relays = false;
  static constexpr bool vectorized = false;

  GPUCCL_SHARED static Total start(T word) { return add({0, 0}, word); }
  GPUCCL_SHARED static Total add(Total total, T word) {
    using Widest = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    const auto wide = static_cast<Widest>(word); // NOLINT(bugprone-signed-char-misuse)
    return {total.first + static_cast<int64_t>(wide >> 32),
            total.second + static_cast<uint32_t>(wide)};
  }
  GPUCCL_SHARED static T finish(Total total, unsigned operands) {
    const int64_t divisor = operands;
    const int64_t high = total.first + static_cast<int64_t>(total.second >> 32);
    const int64_t floor = (high < 0 ? high - divisor + 1 : high) / divisor;
    const uint64_t rest =
        static_cast<uint64_t>(high - floor * divisor) << 32 | static_cast<uint32_t>(total.second);
    const uint64_t towards_zero = high < 0 && rest % operands != 0 ? 1 : 0;
    return static_cast<T>((static_cast<uint64_t>(floor) << 32) + rest / operands + towards_zero);
  }
};

/// Works in float, and rounds once at the end.
template <class Format, class FloatOp> struct InFloat : Arithmetic<typename Format::Storage> {
  static constexpr unsigned lanes = 32 / Format::bits;
  struct Total {
    float lane[lanes];
  };
  static constexpr bool rounds = FloatOp::rounds;
  static constexpr bool relays =
      std::is_same_v<FloatOp, Sum<float>> || std::is_same_v<FloatOp, RealAverage<float>>;

  GPUCCL_SHARED static Total start(uint32_t word) {
    Total total;
    GPUCCL_UNROLL
    for (unsigned i = 0; i < lanes; ++i) {
      total.lane[i] = Format::to_float(word >> i * Format::bits);
    }
    return total;
  }
  GPUCCL_SHARED static Total add(Total total, uint32_t word) {
    const Total next = start(word);
    GPUCCL_UNROLL
    for (unsigned i = 0; i < lanes; ++i) {
      total.lane[i] = Fold<FloatOp>::add(total.lane[i], next.lane[i]);
    }
    return total;
  }
  GPUCCL_SHARED static uint32_t finish(Total total, unsigned operands) {
    uint32_t word = 0;
    GPUCCL_UNROLL
    for (unsigned i = 0; i < lanes; ++i) {
      const float value =
          Fold<FloatOp>::pairwise ? total.lane[i] : total.lane[i] / static_cast<float>(operands);
      word |= Format::from_float(value) << i * Format::bits;
    }
    return word;
  }
};

/// The totals of all words of one Value.
template <class Op, class Value> struct Totals {
  typename Fold<Op>::Total of[Value::count];

  GPUCCL_SHARED void start(const Value &value) {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Value::count; ++i) {
      of[i] = Fold<Op>::start(value.word[i]);
    }
  }
  GPUCCL_SHARED void add(const Value &value) {
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Value::count; ++i) {
      of[i] = Fold<Op>::add(of[i], value.word[i]);
    }
  }
  [[nodiscard]] GPUCCL_SHARED Value finish(unsigned operands) const {
    Value value;
    GPUCCL_UNROLL
    for (unsigned i = 0; i < Value::count; ++i) {
      value.word[i] = Fold<Op>::finish(of[i], operands);
    }
    return value;
  }
};

} // namespace gpuccl
