// What the executor kernel is given: one rank's instructions, and the memory in which ranks meet.
#pragma once

#include "kernels/step.hpp"
#include "kernels/work.hpp"

namespace gpuccl {

/// The widest block. One fills the registers of a multiprocessor.
constexpr unsigned executor_threads = 512;
/// Blocks are a multiple of this, which is a whole number of waves on every GPU.
constexpr unsigned executor_thread_granule = 64;
/// Vectors that a thread loads from each operand before it uses any, with Simple.
#if defined(__HIP_DEVICE_COMPILE__)
constexpr unsigned executor_depth = 4; // With more, hipcc spills.
#else
constexpr unsigned executor_depth = 8;
#endif
/// Seats that a thread has in one round of LL, and of LL128.
constexpr unsigned ll_seats = 1;
constexpr unsigned ll128_seats = 2;

constexpr unsigned protocols = static_cast<unsigned>(Protocol::ll128) + 1;
constexpr unsigned max_lanes = 1024;
constexpr unsigned max_links = 64;
/// Slices take turns in this many copies of the scratch chunks.
constexpr unsigned scratch_sets = 2;

struct Operand {
  uint32_t block = 0;
  /// Of the block, or the index of a scratch chunk.
  uint32_t part = 0;
  /// One that is not used names scratch, whose chunks are never short.
  Area area = Area::scratch;
};

/// A lane at the other end, and the messages between it and this one in a slice.
struct Connection {
  uint16_t link = 0;
  uint16_t lane = 0;
  uint32_t earlier_messages = 0;
  uint32_t messages = 0;
};

/// One chunk of a Step. The default does nothing.
struct alignas(16) Instruction {
  enum Flag : uint32_t {
    receives = 1 << 0,
    reads = 1 << 1,
    accumulates = 1 << 2,
    writes = 1 << 3,
    sends = 1 << 4,
    /// The first chunk of a message waits for it or for its slot, and the last one signals.
    opens = 1 << 5,
    closes = 1 << 6,
    awaited = 1 << 7,
    /// It comes after one of another lane, in this slice or in the last that had this scratch.
    follows = 1 << 8,
    follows_last_user = 1 << 9,
    /// Messages may be all that orders it with another lane, and LL's and LL128's bring no fence.
    fenced = 1 << 10,
  };

  uint32_t flags = 0;
  /// Its place in the message.
  uint32_t piece = 0;
  uint32_t after_lane = 0;
  uint32_t after_instruction = 0;
  Operand source;
  Operand target;
  Connection from;
  Connection to;

  [[nodiscard]] GPUCCL_SHARED bool has(uint32_t wanted) const { return (flags & wanted) == wanted; }
};

/// Generations, counted in messages from the epoch of the rank that owns them.
struct alignas(64) Signals {
  uint64_t arrived;
  /// Messages of this lane that its peer is done with.
  uint64_t credit;
  /// Only in a stand-in: messages that have left the outbox.
  uint64_t moved;
};

/// Where a lane carries on.
struct LanePlace {
  /// Counts the instructions of all slices.
  uint32_t position;
  uint32_t seat;
};

struct alignas(64) LaneState {
  /// A generation, counted in instructions.
  uint64_t progress;
  LanePlace place;
};

/// Follows the data of an arena or a window. No other kind of call writes here.
struct alignas(256) Mailroom {
  Signals signals[max_lanes];
  /// A lane signals here what a proxy is to pass on to its peers.
  Signals stand_ins[max_lanes];
  LaneState states[max_lanes];
  uint64_t block_tally;
};

/// A peer, as this process maps it.
struct PeerLink {
  /// Null if a proxy serves this peer.
  Mailroom *mailroom;
  uint64_t epoch;
};

struct Execution {
  /// `lane_instructions` for each lane.
  const Instruction *table;
  uint32_t lane_instructions;
  uint32_t slices;
  char *input;
  char *output;
  char *scratch;
  uint64_t block_bytes;
  uint64_t chunk_bytes;
  uint32_t slice_bytes;
  uint32_t scratch_chunks;
  uint32_t slot_bytes;
  /// Of each lane. A power of two.
  uint32_t slots;

  uint64_t epoch;
  /// The one in the arena, which holds the lanes' states.
  Mailroom *device_room;
  /// The one that goes with this rank's inboxes, and where they lie from it. Peers' lie alike.
  Mailroom *inbox_room;
  int64_t inbox_offset;
  /// The one in which lanes meet a proxy, the slots that they fill for it, and those that it fills.
  Mailroom *proxy_room;
  char *outboxes;
  char *proxy_inboxes;

  /// Looks at a flag before a lane saves its place and leaves.
  uint32_t patience;
  uint16_t lanes;
  uint16_t threads;
  uint8_t combiner;
  Protocol protocol;
  bool resumes;
  uint8_t link_count;
  /// Only for a run on host memory, which takes any. Others go by `combiner`.
  Reduction reduction;
  PeerLink links[max_links];
};

/// No count of messages or instructions goes higher, so a call takes this many generations.
GPUCCL_SHARED unsigned lane_positions(const Execution &execution) {
  return execution.slices * execution.lane_instructions;
}

/// Of every chunk, in that slice. Short chunks are padded, so both ends of a message know its size.
GPUCCL_SHARED unsigned slice_length(const Execution &execution, unsigned slice) {
  const uint64_t left = execution.chunk_bytes - uint64_t{slice} * execution.slice_bytes;
  return static_cast<unsigned>(smaller<uint64_t>(execution.slice_bytes, left));
}

/// Among the inboxes or outboxes of all lanes.
GPUCCL_SHARED char *slots_of(const Execution &execution, char *boxes, unsigned lane) {
  return boxes + lane * execution.slots * execution.slot_bytes;
}

GPUCCL_SHARED char *inbox_of(const Execution &execution, Mailroom *room, unsigned lane) {
  return slots_of(execution, reinterpret_cast<char *>(room) + execution.inbox_offset, lane);
}

GPUCCL_SHARED unsigned slot_offset(const Execution &execution, unsigned message) {
  return (message & (execution.slots - 1)) * execution.slot_bytes;
}

/// A receiver gives only the credits that its sender will wait for. A later one could land after
/// the sender has left.
GPUCCL_SHARED unsigned credits_for(const Execution &execution, unsigned slice_messages) {
  return larger(slice_messages * execution.slices, execution.slots) - execution.slots;
}

} // namespace gpuccl
