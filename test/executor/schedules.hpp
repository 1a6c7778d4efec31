// Every rank's part of the schedules that the tests run. All have passed the verifier.
#pragma once

#include "plan/algorithms/method.hpp"

namespace gpuccl::test {

using Parts = std::vector<Schedule>;

struct Request {
  std::string_view method = "ring";
  gpuccl_kind kind = gpuccl_allreduce;
  int nodes = 1;
  int gpus = 4;
  int channels = 2;
  bool in_place = false;
  int root = 0;
};

/// Empty if the method has no schedule for that.
Parts generate(const Request &request);

/// A Reduce of three ranks to rank 0, in messages of two chunks. The root's second lane combines
/// rank 2's message, its own input, and rank 1's data in the output, in one step.
Parts three_operand_reduce();

/// A Bcast that rank 1 passes on through scratch, which one lane fills and another reads.
Parts bcast_through_scratch();

} // namespace gpuccl::test
