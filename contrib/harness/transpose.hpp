// An FFT's transpose by MPI_Alltoallw: a cube of double complex goes from slabs along its first
// axis to slabs along its last, with a subarray type for each peer on both sides.
#pragma once

#include "contrib/harness/memory.hpp"

#include <mpi.h>
#include <vector>

namespace harness {

class Transpose {
public:
  /// The ranks must divide `edge`. Leaves the input filled.
  Transpose(int edge, MPI_Comm comm, const Allocator &allocate);
  Transpose(const Transpose &) = delete;
  Transpose &operator=(const Transpose &) = delete;
  ~Transpose();

  int run();
  [[nodiscard]] bool right() const;

private:
  /// This rank's slab along that axis. Each element holds its own place in the cube.
  [[nodiscard]] std::vector<char> slab(int axis) const;

  int edge_;
  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 0;
  std::array<Region, 2> regions_;
  std::array<std::vector<MPI_Datatype>, 2> types_;
  std::vector<int> ones_;
  std::vector<int> zeros_;
};

} // namespace harness
