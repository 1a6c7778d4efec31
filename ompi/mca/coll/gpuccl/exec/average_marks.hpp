// Where a rank's part of a sum reads its own operands, and where it completes a result. An average
// divides there.
#pragma once

#include "kernels/executor/execution.hpp"
#include "plan/schedule/buffers.hpp"

#include <unordered_map>

namespace gpuccl {

class AverageMarks {
public:
  /// A generated schedule keeps each result that it completes, and orders all that touches a chunk.
  explicit AverageMarks(const Schedule &schedule);

  /// As flags of the Instruction for that chunk of a step.
  [[nodiscard]] uint32_t of(uint32_t lane, uint32_t step, uint32_t piece) const {
    return flags_[lane][firsts_[lane][step] + piece];
  }

private:
  void visit(const Step &step, uint32_t *flags);

  planner::Cells cells_;
  /// By lane, for each chunk of each step.
  std::vector<std::vector<uint32_t>> flags_;
  std::vector<std::vector<size_t>> firsts_;
  /// By the cells that have been written: the flags of the step that combined their value. Null
  /// if that was another rank's.
  std::unordered_map<size_t, uint32_t *> makers_;
};

} // namespace gpuccl
