#include "contrib/harness/elements.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <limits>
#include <stdexcept>

namespace harness {
namespace {

template <class Value, class Index> struct Pair {
  Value value;
  Index index;
};

uint32_t matrix_product(uint32_t left, uint32_t right) {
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

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
void multiply_matrices(void *left, void *right, int *count, MPI_Datatype * /*type*/) {
  for (int i = 0; i < *count; ++i) {
    uint32_t &result = static_cast<uint32_t *>(right)[i];
    result = matrix_product(static_cast<uint32_t *>(left)[i], result);
  }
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

template <std::floating_point T> void make(uint64_t random, Op op, bool extreme, T &value) {
  using Limits = std::numeric_limits<T>;
  const std::array<T, 8> specials{
      Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), 0, -T{0}, -T{0}, 0,
      Limits::denorm_min()};
  if (op == Op::prod) {
    value = std::array<T, 5>{1, -1, 2, 0.5, -2}.at(random % 5);
  } else if (extreme && op != Op::sum && random % 4 != 0) {
    value = specials.at(random / 4 % 64 < 8 ? random / 4 % 64 : 3 + random / 4 % 2);
  } else {
    value = static_cast<T>(random / 4 % 4001) - T{2000.25};
  }
}

template <class T> void make(uint64_t random, Op op, bool /*extreme*/, std::complex<T> &value) {
  const uint64_t range = op == Op::prod ? 2 : 1000;
  value = {static_cast<T>(random % range) + 1, static_cast<T>(random / range % range) * 2 - 1};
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

template <std::floating_point T> T apply(Op op, T a, T b) {
  if (op == Op::sum || op == Op::prod) {
    return op == Op::sum ? a + b : a * b;
  }
  if (std::isnan(a) || std::isnan(b)) {
    return std::isnan(a) ? a : b;
  }
  const bool a_below = a < b || (a == b && std::signbit(a));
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

template <class T> std::string bytes_of(const T & /*value*/) {
  constexpr bool x87 =
      std::is_same_v<T, long double> && std::numeric_limits<long double>::digits == 64;
  return std::string(x87 ? 10 : sizeof(T), 'd').append(x87 ? sizeof(T) - 10 : 0, 'p');
}

template <class T> std::string bytes_of(const std::complex<T> & /*value*/) {
  return bytes_of(T{}) + bytes_of(T{});
}

template <class V, class I> std::string bytes_of(const Pair<V, I> &pair) {
  using Both = Pair<V, I>;
  std::string bytes = bytes_of(pair.value);
  bytes.resize(offsetof(Both, index), 'h');
  bytes += bytes_of(pair.index);
  bytes.resize(sizeof pair, 'h');
  return bytes;
}

template <class T> Element element(const char *name, MPI_Datatype handle, std::vector<Op> ops) {
  const auto generate = [](uint64_t random, Op op, bool extreme, char *out) {
    T value{};
    make(random, op, extreme, value);
    std::memcpy(out, &value, sizeof value);
  };
  const auto combine = [](Op op, char *total, const char *next) {
    T a;
    T b;
    std::memcpy(&a, total, sizeof a);
    std::memcpy(&b, next, sizeof b);
    a = apply(op, a, b);
    std::memcpy(total, &a, sizeof a);
  };
  return {name, handle, bytes_of(T{}), std::move(ops), generate, combine};
}

std::vector<Element> list_elements() {
  using enum Op;
  const std::vector complex{sum, prod};
  const std::vector real{sum, prod, min, max};
  const std::vector logical{land, lor, lxor};
  const std::vector pair{minloc, maxloc};
  const std::vector fortran_integer{sum, prod, min, max, band, bor, bxor};
  const std::vector integer{sum, prod, min, max, band, bor, bxor, land, lor, lxor};
  std::vector with_matrix = integer;
  with_matrix.push_back(matrix);
  return {
      element<float>("float", MPI_FLOAT, real),
      element<double>("double", MPI_DOUBLE, real),
      element<int8_t>("int8", MPI_INT8_T, integer),
      element<uint8_t>("uint8", MPI_UINT8_T, integer),
      element<int16_t>("int16", MPI_INT16_T, integer),
      element<uint16_t>("uint16", MPI_UINT16_T, integer),
      element<int32_t>("int32", MPI_INT32_T, integer),
      element<uint32_t>("uint32", MPI_UINT32_T, with_matrix),
      element<int64_t>("int64", MPI_INT64_T, integer),
      element<uint64_t>("uint64", MPI_UINT64_T, integer),
      element<int8_t>("char", MPI_CHAR, real),
      element<int8_t>("signed_char", MPI_SIGNED_CHAR, integer),
      element<uint8_t>("unsigned_char", MPI_UNSIGNED_CHAR, integer),
      element<int16_t>("short", MPI_SHORT, integer),
      element<uint16_t>("unsigned_short", MPI_UNSIGNED_SHORT, integer),
      element<int>("int", MPI_INT, integer),
      element<unsigned>("unsigned", MPI_UNSIGNED, integer),
      element<long>("long", MPI_LONG, integer),
      element<unsigned long>("unsigned_long", MPI_UNSIGNED_LONG, integer),
      element<int64_t>("long_long", MPI_LONG_LONG, integer),
      element<uint64_t>("unsigned_long_long", MPI_UNSIGNED_LONG_LONG, integer),
      element<MPI_Aint>("aint", MPI_AINT, fortran_integer),
      element<int64_t>("offset", MPI_OFFSET, fortran_integer),
      element<int64_t>("count", MPI_COUNT, fortran_integer),
      element<MPI_Fint>("integer", MPI_INTEGER, fortran_integer),
      element<int8_t>("integer1", MPI_INTEGER1, fortran_integer),
      element<int16_t>("integer2", MPI_INTEGER2, fortran_integer),
      element<int32_t>("integer4", MPI_INTEGER4, fortran_integer),
      element<int64_t>("integer8", MPI_INTEGER8, fortran_integer),
      element<float>("real", MPI_REAL, real),
      element<float>("real4", MPI_REAL4, real),
      element<double>("real8", MPI_REAL8, real),
      element<double>("double_precision", MPI_DOUBLE_PRECISION, real),
      element<long double>("long_double", MPI_LONG_DOUBLE, real),
      element<uint8_t>("byte", MPI_BYTE, {band, bor, bxor}),
      element<bool>("c_bool", MPI_C_BOOL, logical),
      element<bool>("cxx_bool", MPI_CXX_BOOL, logical),
      element<MPI_Fint>("logical", MPI_LOGICAL, logical),
      element<std::complex<float>>("c_float_complex", MPI_C_FLOAT_COMPLEX, complex),
      element<std::complex<double>>("c_double_complex", MPI_C_DOUBLE_COMPLEX, complex),
      element<std::complex<long double>>("c_long_double_complex", MPI_C_LONG_DOUBLE_COMPLEX,
                                         complex),
      element<std::complex<float>>("cxx_float_complex", MPI_CXX_FLOAT_COMPLEX, complex),
      element<std::complex<double>>("cxx_double_complex", MPI_CXX_DOUBLE_COMPLEX, complex),
      element<std::complex<float>>("complex", MPI_COMPLEX, complex),
      element<std::complex<double>>("double_complex", MPI_DOUBLE_COMPLEX, complex),
      element<std::complex<float>>("complex8", MPI_COMPLEX8, complex),
      element<std::complex<double>>("complex16", MPI_COMPLEX16, complex),
      element<Pair<float, int>>("float_int", MPI_FLOAT_INT, pair),
      element<Pair<double, int>>("double_int", MPI_DOUBLE_INT, pair),
      element<Pair<long, int>>("long_int", MPI_LONG_INT, pair),
      element<Pair<int, int>>("2int", MPI_2INT, pair),
      element<Pair<short, int>>("short_int", MPI_SHORT_INT, pair),
      element<Pair<long double, int>>("long_double_int", MPI_LONG_DOUBLE_INT, pair),
      element<Pair<float, float>>("2real", MPI_2REAL, pair),
      element<Pair<double, double>>("2double_precision", MPI_2DOUBLE_PRECISION, pair),
      element<Pair<MPI_Fint, MPI_Fint>>("2integer", MPI_2INTEGER, pair),
  };
}

} // namespace

MPI_Op handle_of(Op op) {
  if (op == Op::matrix) {
    static MPI_Op made = [] {
      MPI_Op handle = MPI_OP_NULL;
      MPI_Op_create(multiply_matrices, 0, &handle);
      return handle;
    }();
    return made;
  }
  const std::array handles{MPI_SUM,  MPI_PROD, MPI_MIN, MPI_MAX,  MPI_LAND,   MPI_LOR,
                           MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_MINLOC, MPI_MAXLOC};
  return handles.at(static_cast<size_t>(op));
}

const std::vector<Element> &elements() {
  static const auto *const all = new std::vector(list_elements());
  return *all;
}

const Element &element_named(std::string_view name) {
  const auto found = std::ranges::find(elements(), name, &Element::name);
  if (found == elements().end()) {
    throw std::invalid_argument(
        "there is no type \"" + std::string(name) +
        "\": use MPI's name in lower case, such as float, int8 or double_int");
  }
  return *found;
}

} // namespace harness
