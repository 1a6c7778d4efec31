// The datatypes and operations of MPI and of <gpuccl.h>, with arithmetic that shares nothing with
// gpuccl's kernels or with Open MPI's.
#pragma once

#include "contrib/harness/narrow.hpp"

#include <array>
#include <cstdint>
#include <functional>
#include <mpi.h>
#include <string>
#include <vector>

namespace harness {

enum class Op : uint8_t {
  sum,
  prod,
  min,
  max,
  land,
  lor,
  lxor,
  band,
  bor,
  bxor,
  minloc,
  maxloc,
  avg,
  /// A user's operation that does not commute: the product of 2x2 matrices of bytes.
  matrix,
};
constexpr std::array<std::string_view, 14> op_names{"sum",    "prod",   "min",  "max",   "land",
                                                    "lor",    "lxor",   "band", "bor",   "bxor",
                                                    "minloc", "maxloc", "avg",  "matrix"};

struct Element {
  /// MPI's, in lower case and without the "MPI_".
  std::string name;
  /// Asked for late, since <gpuccl.h> starts a part of gpuccl even where it is off.
  std::function<MPI_Datatype()> handle;
  /// A letter for each byte of the extent: d for data, h for a hole, p for padding within the data.
  std::string bytes;
  /// Those that MPI allows.
  std::vector<Op> ops;
  /// Makes values whose result is exact in any order. Only `extreme` ones overflow, or are NaN or
  /// -0.
  void (*generate)(uint64_t random, Op op, bool extreme, char *value);
  /// Reduces that many values, which follow each other, in order.
  void (*fold)(Op op, const char *values, size_t count, char *result);
  /// Null unless it is a narrow float.
  const NarrowFormat *narrow = nullptr;

  [[nodiscard]] MPI_Op handle_of(Op op) const;
  [[nodiscard]] size_t extent() const { return bytes.size(); }
};

const std::vector<Element> &elements();
/// Throws if there is none.
const Element &element_named(std::string_view name);

} // namespace harness
