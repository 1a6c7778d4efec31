// One rank's schedule as the executor's instructions. It depends on no size, buffer, protocol or
// transport, so it is made once and kept.
#pragma once

#include "kernels/execution.hpp"
#include "schedule/schedule.hpp"

namespace gpuccl {

struct ScheduleProgram {
  /// What a proxy needs to know of a lane.
  struct LaneTraffic {
    LaneAddress to;
    LaneAddress from;
    /// In one slice: the chunks of each message that it sends, and the messages that it receives.
    std::vector<uint32_t> message_chunks{};
    uint32_t received = 0;
  };

  /// The schedule must be one that the verifier accepts.
  explicit ScheduleProgram(const Schedule &schedule);

  ScheduleShape shape;
  /// Names the table among all that a Gpu keeps.
  uint64_t id;
  /// The rank at the end of each link.
  std::vector<int> peers;
  std::vector<LaneTraffic> lanes;
  /// Lane after lane. Shorter ones are padded.
  std::vector<Instruction> table;
  uint32_t lane_instructions = 0;
};

} // namespace gpuccl
