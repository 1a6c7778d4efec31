#include "contrib/harness/elements.hpp"

#include "api/gpuccl.h"
#include "contrib/harness/arithmetic.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <stdexcept>

namespace harness {
namespace {

// NOLINTNEXTLINE(readability-non-const-parameter): MPI's signature
void multiply_matrices(void *left, void *right, int *count, MPI_Datatype * /*type*/) {
  for (int i = 0; i < *count; ++i) {
    uint32_t &result = static_cast<uint32_t *>(right)[i];
    result = matrix_product(static_cast<uint32_t *>(left)[i], result);
  }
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
  const auto fold = [](Op op, const char *operands, size_t count, char *out) {
    const auto values = std::make_unique<T[]>(count);
    for (size_t i = 0; i < count; ++i) {
      std::memcpy(static_cast<void *>(&values[i]), operands + i * sizeof(T), sizeof(T));
    }
    const T result = reduce(op, std::span<const T>(values.get(), count));
    std::memcpy(out, &result, sizeof result);
  };
  return {name, [handle] { return handle; }, bytes_of(T{}), std::move(ops), generate, fold};
}

template <class Bits, const NarrowFormat &Format()>
Element narrow(const char *name, MPI_Datatype (*handle)()) {
  using enum Op;
  Element made = element<Narrow<Bits, Format>>(name, MPI_DATATYPE_NULL, {sum, prod, min, max, avg});
  made.handle = handle;
  made.narrow = &Format();
  return made;
}

std::vector<Element> list_pairs() {
  const std::vector pair{Op::minloc, Op::maxloc};
  return {
      element<Pair<float, int>>("float_int", MPI_FLOAT_INT, pair),
      element<Pair<double, int>>("double_int", MPI_DOUBLE_INT, pair),
      element<Pair<long, int>>("long_int", MPI_LONG_INT, pair),
      element<Pair<int, int>>("2int", MPI_2INT, pair),
      element<Pair<short, int>>("short_int", MPI_SHORT_INT, pair),
      element<Pair<long double, int>>("long_double_int", MPI_LONG_DOUBLE_INT, pair),
#ifdef MPI_INTEGER4
      element<Pair<float, float>>("2real", MPI_2REAL, pair),
      element<Pair<double, double>>("2double_precision", MPI_2DOUBLE_PRECISION, pair),
      element<Pair<MPI_Fint, MPI_Fint>>("2integer", MPI_2INTEGER, pair),
#endif
  };
}

std::vector<Element> list_elements() {
  using enum Op;
  const std::vector wide_complex{sum, prod};
  const std::vector complex{sum, prod, avg};
  const std::vector wide_real{sum, prod, min, max};
  const std::vector real{sum, prod, min, max, avg};
  const std::vector logical{land, lor, lxor};
  const std::vector fortran_integer{sum, prod, min, max, avg, band, bor, bxor};
  const std::vector integer{sum, prod, min, max, avg, band, bor, bxor, land, lor, lxor};
  std::vector with_matrix = integer;
  with_matrix.push_back(matrix);
  std::vector elements{
      element<float>("float", MPI_FLOAT, real),
      element<double>("double", MPI_DOUBLE, real),
      narrow<uint16_t, float16_format>("float16", gpuccl_float16),
      narrow<uint16_t, bfloat16_format>("bfloat16", gpuccl_bfloat16),
      narrow<uint8_t, e4m3_format>("float8_e4m3", gpuccl_float8_e4m3),
      narrow<uint8_t, e5m2_format>("float8_e5m2", gpuccl_float8_e5m2),
      element<int8_t>("int8", MPI_INT8_T, integer),
      element<uint8_t>("uint8", MPI_UINT8_T, integer),
      element<int16_t>("int16", MPI_INT16_T, integer),
      element<uint16_t>("uint16", MPI_UINT16_T, integer),
      element<int32_t>("int32", MPI_INT32_T, integer),
      element<uint32_t>("uint32", MPI_UINT32_T, with_matrix),
      element<int64_t>("int64", MPI_INT64_T, integer),
      element<uint64_t>("uint64", MPI_UINT64_T, integer),
      element<int8_t>("char", MPI_CHAR, {sum, prod, min, max}),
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
      element<long double>("long_double", MPI_LONG_DOUBLE, wide_real),
#ifdef MPI_INTEGER4 // Open MPI was built with Fortran.
      element<MPI_Fint>("integer", MPI_INTEGER, fortran_integer),
      element<int8_t>("integer1", MPI_INTEGER1, fortran_integer),
      element<int16_t>("integer2", MPI_INTEGER2, fortran_integer),
      element<int32_t>("integer4", MPI_INTEGER4, fortran_integer),
      element<int64_t>("integer8", MPI_INTEGER8, fortran_integer),
      element<float>("real", MPI_REAL, real),
      element<float>("real4", MPI_REAL4, real),
      element<double>("real8", MPI_REAL8, real),
      element<double>("double_precision", MPI_DOUBLE_PRECISION, real),
      element<MPI_Fint>("logical", MPI_LOGICAL, logical),
      element<int8_t>("logical1", MPI_LOGICAL1, logical),
      element<int64_t>("logical8", MPI_LOGICAL8, logical),
      element<std::complex<float>>("complex", MPI_COMPLEX, complex),
      element<std::complex<double>>("double_complex", MPI_DOUBLE_COMPLEX, complex),
      element<std::complex<float>>("complex8", MPI_COMPLEX8, complex),
      element<std::complex<double>>("complex16", MPI_COMPLEX16, complex),
#endif
#ifdef MPI_REAL16
      element<Quadruple>("real16", MPI_REAL16, wide_real),
      element<std::complex<Quadruple>>("complex32", MPI_COMPLEX32, wide_complex),
#endif
      element<uint8_t>("byte", MPI_BYTE, {band, bor, bxor}),
      element<bool>("c_bool", MPI_C_BOOL, logical),
      element<bool>("cxx_bool", MPI_CXX_BOOL, logical),
      element<std::complex<float>>("c_float_complex", MPI_C_FLOAT_COMPLEX, complex),
      element<std::complex<double>>("c_double_complex", MPI_C_DOUBLE_COMPLEX, complex),
      element<std::complex<long double>>("c_long_double_complex", MPI_C_LONG_DOUBLE_COMPLEX,
                                         wide_complex),
      element<std::complex<float>>("cxx_float_complex", MPI_CXX_FLOAT_COMPLEX, complex),
      element<std::complex<double>>("cxx_double_complex", MPI_CXX_DOUBLE_COMPLEX, complex),
  };
  std::ranges::copy(list_pairs(), std::back_inserter(elements));
  return elements;
}

} // namespace

MPI_Op Element::handle_of(Op op) const {
  if (op == Op::avg) {
    return GPUCCL_AVG;
  }
  if (narrow != nullptr) {
    return std::array{GPUCCL_SUM, GPUCCL_PROD, GPUCCL_MIN, GPUCCL_MAX}.at(static_cast<size_t>(op));
  }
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
