// What the executor is given: one rank's instructions, and the connections that they use.
//
// A lane's inbox is a FIFO of slots. A schedule joins it to one lane of one peer, and each pair of
// a peer and a lane has counters that last from call to call:
//
//     sender                                   receiver
//                <---- credit = epoch + 1 ---- has started this call
//     slot 0     ----- data, arrived ------->
//     slot 1     ----- data, arrived ------->  is done with slot 0
//                <---- credit = epoch + 2 ----
//     slot 0     ----- data, arrived ------->
//
// Invariant: a slot is written only with a credit of this call, and read only once it has arrived.
// The epoch is in device memory, and every call raises it alike on all ranks, above all that it
// has signalled. So the host need not count calls, and a graph can be replayed.
#pragma once

#include "kernels/executor/step.hpp"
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
/// A call raises the epoch by this for each slice. A lane has fewer instructions.
constexpr uint64_t slice_generations = uint64_t{1} << 22;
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
  /// For a rank on another node.
  static constexpr uint16_t to_proxy = UINT16_MAX;

  /// The peer's place among the ranks of this node.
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
    /// For an average: its source is a rank's own operand, and its value has those of all ranks.
    reads_operand = 1 << 11,
    completes = 1 << 12,
    /// It has no chunks, but reads or writes a range of memory.
    ranged = 1 << 13,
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

  /// A range takes the operands' words, so that an instruction stays 64 bytes.
  void set_range(const char *address, uint32_t bytes) {
    flags |= ranged;
    source.block = static_cast<uint32_t>(same_bits<uint64_t>(address) >> 32);
    source.part = static_cast<uint32_t>(same_bits<uint64_t>(address));
    target.part = bytes;
  }
  [[nodiscard]] GPUCCL_SHARED char *range_address() const {
    return same_bits<char *>(uint64_t{source.block} << 32 | source.part);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned range_bytes() const { return target.part; }
};

/// What one peer tells one lane. Both are generations, counted in messages.
struct alignas(16) Signals {
  uint64_t arrived;
  uint64_t credit;
};

/// Pinned memory in which lanes and a proxy signal each other, by lane.
struct ProxySignals {
  Signals to_proxy[max_lanes];
  Signals from_proxy[max_lanes];
};

/// Where a lane carries on.
struct LanePlace {
  /// Counts the instructions of all slices.
  uint32_t position;
  uint32_t seat;
};

struct alignas(32) LaneState {
  /// A generation, counted in instructions.
  uint64_t progress;
  LanePlace place;
  /// The block with this lane's number is done with the call.
  bool block_left;
};

/// Device memory that only its owner uses.
struct alignas(128) ExecutorState {
  uint64_t epoch;
  /// Not zero once a kernel has given up. Later ones must not touch what it was sending.
  uint64_t abandoned;
  uint64_t blocks_left;
  /// Of one launch, for its report.
  uint64_t block_tally;
  LaneState lanes[max_lanes];
};

/// Where a block of a `v` form lies, from the buffer's address.
struct BlockSpan {
  int64_t offset;
  uint64_t bytes;
};

struct Execution {
  /// `lane_instructions` for each lane.
  const Instruction *table;
  uint32_t lane_instructions;
  uint32_t slices;
  char *input;
  char *output;
  char *scratch;
  /// Null for even blocks. Otherwise those of the input, and then those of the output.
  const BlockSpan *spans;
  /// Of the longest. Messages are as long as if all were.
  uint64_t block_bytes;
  uint64_t chunk_bytes;
  uint32_t input_spans;
  uint32_t slice_bytes;
  uint32_t scratch_chunks;
  /// In an inbox, and among the proxy's.
  uint32_t slot_bytes;
  uint32_t proxy_slot_bytes;
  /// Of each lane. A power of two.
  uint32_t slots;

  ExecutorState *state;
  ProxySignals *proxy_signals;
  /// As bits: the links that go through host memory where the others do not, and this rank's inbox
  /// for those.
  uint64_t host_links;
  char *host_inbox;
  /// The slots that lanes fill for a proxy, and those that it fills.
  char *outboxes;
  char *proxy_inboxes;
  /// Where every rank's inbox has its slots, and its Signals by peer and lane.
  uint32_t slots_offset;
  uint32_t signals_offset;
  /// On a stream, the kernel asks the proxy for this operation, unless it is zero.
  uint32_t proxy_operation;
  /// Polls of a flag before a lane saves its place and gives way.
  uint32_t spin_limit;
  uint16_t lanes;
  /// Each takes its lanes in turn, if there are fewer than lanes.
  uint16_t blocks;
  uint16_t threads;
  /// An average is a sum whose operands are divided by the first, and whose result by the second.
  /// Otherwise both are 1.
  float operand_divisor;
  float result_divisor;
  uint8_t combiner;
  Protocol protocol;
  /// Messages to this node's ranks leave through the outboxes too.
  bool by_copy_engine;
  /// Among the ranks of this node.
  uint8_t rank;
  uint8_t ranks;
  /// Only for a run on host memory, which takes any. Others go by `combiner`.
  Reduction reduction;
  /// By link. A proxy serves those that are null. A kernel gets only the first `ranks`.
  char *inboxes[max_links];

  [[nodiscard]] GPUCCL_SHARED unsigned used_bytes() const {
    return sizeof(Execution) - (max_links - ranks) * sizeof(char *);
  }
  [[nodiscard]] GPUCCL_SHARED bool is_proxied(unsigned link) const {
    return link >= ranks || inboxes[link] == nullptr;
  }
  /// The one that `from` writes to. Either is this rank.
  [[nodiscard]] GPUCCL_SHARED char *inbox(unsigned from, unsigned to) const {
    return (host_links >> from & 1) != 0 ? host_inbox : inboxes[to];
  }
  /// Those that `from` gives that lane of `to`.
  [[nodiscard]] GPUCCL_SHARED Signals &signals(unsigned from, unsigned to, unsigned lane) const {
    return reinterpret_cast<Signals *>(inbox(from, to) + signals_offset)[from * max_lanes + lane];
  }
};

/// The instructions of all slices.
GPUCCL_SHARED unsigned lane_positions(const Execution &execution) {
  return execution.slices * execution.lane_instructions;
}

/// Of every chunk, in that slice. Short chunks are padded, so both ends of a message know its size.
GPUCCL_SHARED unsigned slice_length(const Execution &execution, unsigned slice) {
  const uint64_t left = execution.chunk_bytes - uint64_t{slice} * execution.slice_bytes;
  return static_cast<unsigned>(smaller<uint64_t>(execution.slice_bytes, left));
}

/// Among those of all lanes.
GPUCCL_SHARED unsigned slot_index(const Execution &execution, unsigned lane, unsigned message) {
  return lane * execution.slots + (message & (execution.slots - 1));
}

/// `boxes` is the outboxes or the proxy's inboxes.
GPUCCL_SHARED char *proxy_slot(const Execution &execution, char *boxes, unsigned lane,
                               unsigned message) {
  return boxes + slot_index(execution, lane, message) * execution.proxy_slot_bytes;
}

GPUCCL_SHARED char *inbox_slot(const Execution &execution, unsigned from, unsigned to,
                               unsigned lane, unsigned message) {
  return execution.inbox(from, to) +
         (execution.slots_offset + slot_index(execution, lane, message) * execution.slot_bytes);
}

/// After its first, a receiver gives only the credits that its sender will wait for.
GPUCCL_SHARED unsigned credits_for(const Execution &execution, unsigned slice_messages) {
  return larger(slice_messages * execution.slices, execution.slots) - execution.slots;
}

} // namespace gpuccl
