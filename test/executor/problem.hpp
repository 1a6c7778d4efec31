// One collective's buffers on every rank, before the call and as MPI says they must be after it.
// It shares nothing with the generators, the verifier or the kernels.
#pragma once

#include "kernels/work.hpp"
#include "plan/schedule/schedule.hpp"

#include <random>

namespace gpuccl::test {

using Bytes = std::vector<char>;

/// All of one rank's memory: its buffers, between random bytes that must not change.
struct Image {
  Bytes before;
  Bytes after;
  size_t input = 0;
  size_t output = 0;
};

struct Problem {
  ScheduleShape shape;
  size_t block_bytes = 0;
  Reduction reduction;
  std::vector<Image> images;

  /// Empty if `memory` is right, and otherwise where it first is not.
  [[nodiscard]] std::string fault_in(int rank, const Bytes &memory) const;
};

struct Sizes {
  size_t count = 1;
  /// Of the unsigned integers that are summed: 1, 2, 4 or 8.
  size_t element_bytes = 4;
  /// Each buffer starts at a random multiple of this.
  size_t alignment = 16;
};

Problem make_problem(const ScheduleShape &shape, Sizes sizes, std::mt19937_64 &random);

} // namespace gpuccl::test
