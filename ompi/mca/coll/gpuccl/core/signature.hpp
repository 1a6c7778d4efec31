// What MPI makes equal on all ranks of a call, and the words for when it is not.
#pragma once

#include "core/error.hpp"
#include "kernels/work.hpp"

namespace gpuccl {

struct Signature {
  /// Zero where the blocks may differ.
  uint64_t block_bytes : 43;
  uint64_t kind : 5;
  /// For a schedule on a stream that has no root: whether it is in place.
  uint64_t root : 6;
  uint64_t element : 6;
  uint64_t op : 4;

  [[nodiscard]] Reduction reduction() const {
    return {static_cast<gpuccl_element>(element), static_cast<gpuccl_operator>(op)};
  }
  bool operator==(const Signature &) const = default;
};

/// Such as "allreduce of 16 bytes".
std::string describe(const Signature &signature);

/// For two ranks whose signatures differ. If those are equal, their roots differ in higher bits.
Error disagreement(int rank, const Signature &signature, int other_rank, const Signature &other);
Error misfit(const Signature &signature, int source, size_t sent, int target, size_t expected);

} // namespace gpuccl
