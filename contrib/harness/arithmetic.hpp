// Values to reduce, and what each operation makes of them.
#pragma once

#include "contrib/harness/elements.hpp"
#include "contrib/harness/narrow.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <limits>
#include <span>

namespace harness {

#ifdef __SIZEOF_FLOAT128__
using Quadruple = __float128;
#else
using Quadruple = long double;
#endif

template <class T>
concept Real = std::floating_point<T> || std::same_as<T, Quadruple>;

template <class Bits, const NarrowFormat &Format()> struct Narrow { Bits bits; };

template <class Value, class Index> struct Pair {
  Value value;
  Index index;
};

inline uint32_t matrix_product(uint32_t left, uint32_t right) {
  const auto at = [](uint32_t matrix, int row, int column) {
    return matrix >> (16 * row + 8 * column) & 255;
  };
  uint32_t product = 0;
  for (int row = 0; row < 2; ++row) {
    for (int column = 0; column < 2; ++column) {
      const uint32_t cell =
          at(left, row, 0) * at(right, 0, column) + at(left, row, 1) * at(right, 1, column);
      product |= (cell & 255) << (16 * row + 8 * column);
    }
  }
  return product;
}

template <std::integral T> void make(uint64_t random, Op op, bool extreme, T &value) {
  if (op >= Op::land && op <= Op::lxor) {
    value = random % 4 == 0 ? 0 : static_cast<T>(extreme ? random >> 8 : 1);
  } else if (op >= Op::band || extreme) {
    const std::array edges{std::numeric_limits<T>::min(), std::numeric_limits<T>::max()};
    value = random % 13 < 2 ? edges.at(random % 13)
                            : static_cast<T>(random * 0x2545f4914f6cdd1dU >> 3 ^ random << 61);
  } else {
    value = static_cast<T>(op == Op::prod ? 1 + (random % 16 == 0)
                                          : random % (sizeof(T) == 1 ? 2 : 251));
  }
}

template <Real T> void make(uint64_t random, Op op, bool extreme, T &value) {
  using Limits = std::numeric_limits<std::conditional_t<std::floating_point<T>, T, double>>;
  const std::array<T, 8> specials{
      Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 0, -T{0}, -T{0}, 0,
      Limits::denorm_min()};
  if (op == Op::prod) {
    value = std::array<T, 5>{1, -1, 2, 0.5, -2}.at(random % 5);
  } else if (extreme && op != Op::sum && op != Op::avg && random % 4 != 0) {
    value = specials.at(random / 4 % 64 < 8 ? random / 4 % 64 : 3 + random / 4 % 2);
  } else {
    value = static_cast<T>(random / 4 % 4001) - T{2000.25};
  }
}

template <class T> void make(uint64_t random, Op op, bool /*extreme*/, std::complex<T> &value) {
  if (op == Op::prod) {
    // No product of these has a part that is zero, whose sign would depend on the order.
    const auto step = static_cast<T>(random % 2);
    const auto sign = static_cast<T>(random / 2 % 2) * 2 - 1;
    value = {sign * (step + 2), sign * (step + 1)};
  } else {
    value = {static_cast<T>(random % 1000) + 1, static_cast<T>(random / 1000 % 1000) * 2 - 1};
  }
}

template <class V, class I>
void make(uint64_t random, Op /*op*/, bool /*extreme*/, Pair<V, I> &pair) {
  pair.value = static_cast<V>(static_cast<int>(random % 5) - 2); // Few values, for many ties.
  pair.index = static_cast<I>(random / 5 % 1000);
}

template <std::integral T> T apply(Op op, T a, T b) {
  const auto x = static_cast<uint64_t>(a); // NOLINT(bugprone-signed-char-misuse)
  const auto y = static_cast<uint64_t>(b); // NOLINT(bugprone-signed-char-misuse)
  switch (op) {
  case Op::sum: return static_cast<T>(x + y);
  case Op::prod: return static_cast<T>(uint64_t{x * y});
  case Op::min: return std::min(a, b);
  case Op::max: return std::max(a, b);
  case Op::land: return a != 0 && b != 0;
  case Op::lor: return a != 0 || b != 0;
  case Op::lxor: return (a != 0) != (b != 0);
  case Op::band: return static_cast<T>(x & y);
  case Op::bor: return static_cast<T>(x | y);
  case Op::bxor: return static_cast<T>(x ^ y);
  default: return static_cast<T>(matrix_product(x, y));
  }
}

template <Real T> T apply(Op op, T a, T b) {
  if (op == Op::sum || op == Op::prod) {
    return op == Op::sum ? a + b : a * b;
  }
  const auto rough = [](T value) { return static_cast<double>(value); };
  if (std::isnan(rough(a)) || std::isnan(rough(b))) {
    return std::isnan(rough(a)) ? a : b;
  }
  const bool a_below = a < b || (a == b && std::signbit(rough(a)));
  return a_below == (op == Op::min) ? a : b;
}

template <class T> std::complex<T> apply(Op op, std::complex<T> a, std::complex<T> b) {
  return op == Op::sum ? a + b : a * b;
}

template <class V, class I> Pair<V, I> apply(Op op, Pair<V, I> a, Pair<V, I> b) {
  if (a.value == b.value) {
    return {a.value, std::min(a.index, b.index)};
  }
  return (a.value < b.value) == (op == Op::minloc) ? a : b;
}

template <class T> T fold(Op op, std::span<const T> values) {
  T total = values.front();
  for (const T &value : values.subspan(1)) {
    total = apply(op, total, value);
  }
  return total;
}

template <class T> T average(std::span<const T> values) {
  if constexpr (std::integral<T>) {
    __extension__ __int128 total = 0;
    for (const T value : values) {
      total += value;
    }
    return static_cast<T>(total / static_cast<int64_t>(values.size()));
  } else if constexpr (Real<T>) {
    return fold(Op::sum, values) / static_cast<T>(values.size());
  } else if constexpr (requires { typename T::value_type; }) {
    return fold(Op::sum, values) / static_cast<typename T::value_type>(values.size());
  } else {
    return values.front(); // Pairs have none.
  }
}

template <class T> T reduce(Op op, std::span<const T> values) {
  return op == Op::avg ? average(values) : fold(op, values);
}

/// Any bits at all: the order is fixed, so these need not be exact.
template <class Bits, const NarrowFormat &Format()>
void make(uint64_t random, Op /*op*/, bool extreme, Narrow<Bits, Format> &narrow) {
  const float value = extreme && random % 4 == 0 ? Format().value_of(static_cast<Bits>(random / 4))
                                                 : static_cast<float>(random / 4 % 4001) / 500 - 3;
  narrow.bits = static_cast<Bits>(Format().bits_of(value));
}

template <class Bits, const NarrowFormat &Format()>
Narrow<Bits, Format> reduce(Op op, std::span<const Narrow<Bits, Format>> values) {
  std::vector<float> wide;
  for (const auto &value : values) {
    wide.push_back(Format().value_of(value.bits));
  }
  return {static_cast<Bits>(Format().bits_of(reduce(op, std::span<const float>(wide))))};
}

} // namespace harness
