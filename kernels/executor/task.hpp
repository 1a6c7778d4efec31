// One instruction in one slice, with every address and generation worked out.
#pragma once

#include "kernels/executor/execution.hpp"

namespace gpuccl {

/// What a protocol moves.
struct alignas(16) SliceWork {
  /// Besides those of an Instruction.
  enum Flag : uint32_t { waits = 1U << 30, signals = 1U << 31 };

  uint32_t flags;
  /// Operands besides the message. A second one is the target.
  uint32_t locals;
  /// What they and the target all have of the slice.
  uint32_t bytes;
  /// What a full chunk's slice takes in a slot.
  uint32_t wire_bytes;
  const char *first_local;
  char *target;
  /// In this lane's inbox.
  const char *incoming;
  /// The flag of LL and LL128: the message's number in this call, from 1.
  uint64_t incoming_generation;
  /// In its peer's, or in its own outbox.
  char *outgoing;
  uint64_t outgoing_generation;

  [[nodiscard]] GPUCCL_SHARED bool has(uint32_t flag) const { return (flags & flag) != 0; }
  [[nodiscard]] GPUCCL_SHARED bool divides_operand(const Execution &execution) const {
    return has(Instruction::reads_operand) && execution.operand_divisor != 1;
  }
  [[nodiscard]] GPUCCL_SHARED bool divides_result(const Execution &execution) const {
    return has(Instruction::completes) && execution.result_divisor != 1;
  }
  [[nodiscard]] GPUCCL_SHARED bool divides(const Execution &execution) const {
    return divides_operand(execution) || divides_result(execution);
  }
};

struct alignas(16) Notice {
  /// Null if there is none.
  uint64_t *flag;
  uint64_t generation;
};

struct LaneTask {
  static constexpr unsigned most_awaited = 3;

  SliceWork work;
  Notice awaited[most_awaited];
  Notice arrival;
  Notice credit;
  Notice progress;
};

} // namespace gpuccl
