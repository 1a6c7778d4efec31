// MPI's predefined datatypes and operations, with arithmetic that shares nothing with gpuccl's
// kernels or with Open MPI's.
#pragma once

#include <array>
#include <cstdint>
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
  /// A user's operation that does not commute: the product of 2x2 matrices of bytes.
  matrix,
};
constexpr std::array<std::string_view, 13> op_names{"sum",    "prod",   "min",   "max", "land",
                                                    "lor",    "lxor",   "band",  "bor", "bxor",
                                                    "minloc", "maxloc", "matrix"};

MPI_Op handle_of(Op op);

struct Element {
  /// MPI's, in lower case and without the "MPI_".
  std::string name;
  MPI_Datatype handle;
  /// A letter for each byte of the extent: d for data, h for a hole, p for padding within the data.
  std::string bytes;
  /// Those that MPI allows.
  std::vector<Op> ops;
  /// Makes values whose result is exact in any order. Only `extreme` ones overflow, or are NaN or
  /// -0.
  void (*generate)(uint64_t random, Op op, bool extreme, char *value);
  void (*combine)(Op op, char *total, const char *next);

  [[nodiscard]] size_t extent() const { return bytes.size(); }
};

const std::vector<Element> &elements();
/// Throws if there is none.
const Element &element_named(std::string_view name);

} // namespace harness
