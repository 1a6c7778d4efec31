// One rank's schedule as the executor's instructions. It depends on no size, buffer, protocol or
// transport, so it is made once and kept.
#pragma once

#include "kernels/executor/execution.hpp"
#include "plan/schedule/schedule.hpp"
#include "transport/net/lane_proxy.hpp"

#include <optional>
#include <span>

namespace gpuccl {

struct ScheduleProgram {
  /// What a proxy needs to know of a lane.
  struct LaneTraffic {
    LaneAddress to;
    LaneAddress from;
    /// In one slice: the chunks of each message that it sends, and of each that it receives.
    std::vector<uint32_t> message_chunks{};
    std::vector<uint32_t> received_chunks{};
    Connection to_end{};
    Connection from_end{};
    /// In place of the chunks, for a lane that goes one way to changing peers.
    std::vector<net::LaneProxy::Message> listed{};
  };

  /// The schedule must be one that the verifier accepts. If `linkable` is given, a link is a
  /// place in it, and a proxy serves all other ranks. Otherwise a link is a rank.
  explicit ScheduleProgram(const Schedule &schedule,
                           std::optional<std::span<const int>> linkable = {});

  ScheduleShape shape;
  /// Names the table among all that a Gpu keeps. Zero if it serves only one call.
  uint64_t id = 0;
  /// Those that are linked.
  std::vector<int> peers;
  std::vector<LaneTraffic> lanes;
  /// Lane after lane. Shorter ones are padded.
  std::vector<Instruction> table;
  uint32_t lane_instructions = 0;

protected:
  ScheduleProgram() = default;
};

} // namespace gpuccl
