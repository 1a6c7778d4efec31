// The one form of generated schedules and MSCCL programs. A rank builds only its own part.
//
// MPI's blocks of the input and the output are each cut into `block_chunks` chunks, so chunk c is
// part c % block_chunks of block c / block_chunks. A block's last parts may be short or empty. The
// executor runs all steps once for each slice of the chunks, so that a schedule fits every size.
#pragma once

#include "kernels/executor/step.hpp"
#include "plan/schedule/kinds.h"

#include <vector>

namespace gpuccl {

struct ChunkIndex {
  Area area = Area::input;
  uint32_t index = 0;
};

/// Reduces its operands into a value of `count` chunks, and passes that on. With one operand it is
/// a copy, and with none it only waits.
struct Step {
  static constexpr int16_t no_lane = -1;

  /// Operands: the lane's next message, the chunks at `source`, and those at `target`.
  bool receives = false;
  bool reads = false;
  bool accumulates = false;
  /// The value goes to `target`, and to the lane's peer as one message.
  bool writes = false;
  bool sends = false;
  /// Some step of another lane comes after this one.
  bool awaited = false;
  /// It starts only once that step of another lane of this rank is done.
  int16_t after_lane = no_lane;
  uint32_t after_step = 0;
  ChunkIndex source;
  ChunkIndex target;
  uint32_t count = 1;
};

/// Messages that a lane may have sent and its peer not yet received. A schedule must not need more.
constexpr unsigned messages_in_flight = 2;

/// A lane of another rank.
struct LaneAddress {
  static constexpr int no_rank = -1;

  int rank = no_rank;
  int lane = 0;
};

/// Steps that one thread block runs in order. All its messages go to one lane, and come from one.
struct Lane {
  LaneAddress to;
  LaneAddress from;
  int channel = 0;
  std::vector<Step> steps;
};

/// What is equal in all ranks' parts. Both ends of a connection lay it out from this.
struct ScheduleShape {
  gpuccl_kind kind = gpuccl_allreduce;
  int ranks = 1;
  int root = 0;
  /// The input is where MPI_IN_PLACE puts it, within the output's memory or around it.
  bool in_place = false;
  uint32_t block_chunks = 1;
  /// No rank has more lanes or scratch chunks than this, and no step has a higher count.
  uint32_t most_lanes = 1;
  uint32_t most_scratch_chunks = 0;
  uint32_t most_count = 1;
  /// Tighter bounds, where they are not zero: on the count of a message within a node, and on the
  /// first lanes, which alone have peers on other nodes.
  uint32_t most_linked_count = 0;
  uint32_t most_network_lanes = 0;

  bool operator==(const ScheduleShape &) const = default;
};

struct Schedule {
  ScheduleShape shape;
  int rank = 0;
  std::vector<Lane> lanes;
};

} // namespace gpuccl
