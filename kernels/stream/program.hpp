// What the stream kernel is told to do, and the memory that it shares with peers and the host.
// Nothing here counts calls, so a graph can launch the same Program any number of times.
#pragma once

#include "kernels/work.hpp"

namespace gpuccl::stream {

constexpr unsigned max_ranks = 64;
constexpr unsigned max_lanes = 64;
/// A block's first threads signal and wait, while the others move data.
constexpr unsigned heralds = 64;
constexpr unsigned workers = 512;
/// For a lone round of lines, which has kernels of its own.
constexpr unsigned most_line_workers = 960;

/// The part of some bytes that one of several lanes takes.
struct Portion {
  uint64_t begin;
  uint64_t bytes;

  GPUCCL_SHARED static uint64_t longest(uint64_t whole, unsigned lanes) {
    return round_up<uint64_t>(divide_up<uint64_t>(whole, lanes), 256);
  }
  GPUCCL_SHARED static Portion of(uint64_t whole, unsigned lane, unsigned lanes) {
    const uint64_t each = longest(whole, lanes);
    const uint64_t begin = smaller(lane * each, whole);
    return {begin, smaller(each, whole - begin)};
  }
};

struct Mistake {
  enum Kind : uint64_t { none, signature, size, tag, truncation, overlap };

  uint64_t kind;
  int64_t peer;
  uint64_t call;
  uint64_t own;
  uint64_t theirs;
};

/// A kernel that has waited a while says so again and again.
struct Wait {
  /// What it is in, besides a gpuccl_kind.
  enum : uint8_t { sending = 254, receiving = 255 };

  uint64_t since : 32;
  uint64_t peer : 24;
  uint64_t in : 8;
};

/// Host memory, one for each communicator. The arrays go by the peer's rank, modulo their length.
struct Status {
  static constexpr uint64_t stop = uint64_t{1} << 63;

  /// The host's clock in ticks, which is never zero, and `stop` once kernels must leave.
  alignas(128) uint64_t pulse;
  alignas(128) uint64_t waits[max_ranks];
  Mistake mistakes[max_ranks];
  /// As in Counters.
  uint64_t rounds_in_place;
};

/// Device memory that only its owner uses.
struct Counters {
  struct alignas(32) Lane {
    uint64_t calls;
    uint64_t steps;
    /// Zero while a kernel has the lane, and for good once one has given up. For a chute, the slots
    /// that it has used.
    uint64_t free;
    /// Of the last Round that had one.
    uint64_t ticket;
  };

  Lane lanes[max_lanes];
  /// Those in which all ranks had shown their buffers.
  uint64_t rounds_in_place;
};

/// The ranks that do collectives together. An inbox has an area for each peer and lane: a flag, two
/// sets of headers and of lines, and four sets of two slots.
struct Crew {
  static constexpr unsigned flag_bytes = 256;
  static constexpr unsigned header_bytes = 256;
  static constexpr unsigned slot_sets = 4;

  Counters *counters;
  char *inbox;
  /// The data of one shot. A call with a single shot has the room of both.
  uint32_t line_bytes;
  uint32_t slot_bytes;
  uint16_t lanes;
  uint16_t rank;
  uint16_t ranks;

  [[nodiscard]] GPUCCL_SHARED unsigned header_at(unsigned set) const {
    return flag_bytes + set * (header_bytes + 4 * line_bytes);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned slot_at(unsigned set, unsigned shot) const {
    return header_at(2) + (2 * set + shot) * slot_bytes;
  }
  [[nodiscard]] GPUCCL_SHARED uint64_t area_at(unsigned from, unsigned to, unsigned lane) const {
    return uint64_t{(from - (from > to ? 1 : 0)) * lanes + lane} * slot_at(slot_sets, 0);
  }
};

/// What goes to one rank and comes from it. A rank's leg to itself is a copy.
struct Leg {
  const char *from;
  uint64_t from_bytes;
  char *to;
  uint64_t to_bytes;
  /// Where that rank has mapped the two, if the Round is shown.
  uint64_t shown_from;
  uint64_t shown_to;
  /// This rank's first area in that rank's inbox.
  char *outbox;
};

/// One collective, followed by a Leg for each rank. Data passes up to three stages: legs are
/// pushed, what has come is folded with `own` into a result, and legs are drained.
struct Round {
  uint64_t signature;
  /// If not zero, its lanes leave this behind for a `turn` to wait for.
  uint64_t ticket;
  /// Of all legs and folds. The ranks take the greatest.
  uint64_t longest;
  /// Ranks as bits: the legs that are not empty, the fold's operands, and who gets its result.
  uint64_t pushes;
  uint64_t drains;
  uint64_t sources;
  uint64_t targets;
  const char *own;
  char *result;
  uint64_t fold_bytes;
  Reduction reduction;
  /// Of a lined round: what each lane takes of every leg. Otherwise zero.
  uint32_t line_share;
  uint8_t kind;
  uint8_t lanes;
  /// Whether any rank folds what was pushed, and whether any sends on what it has folded.
  bool folds_pushed;
  bool relays;
  /// No signature shows whether the legs' two ends agree.
  bool uneven;
  /// Peers have mapped this rank's buffers, and may work on them where they are.
  bool shown;
  /// All its buffers are whole, aligned vectors.
  bool whole;

  [[nodiscard]] GPUCCL_SHARED bool has_two_shots() const { return folds_pushed && relays; }
};

/// The start of an inbox for sends and receives has one for each part of a message.
struct Mailbox {
  static constexpr unsigned most_parts = 8;
  static constexpr unsigned slots = 4;
  static constexpr unsigned slot_bytes = 60 << 10;

  struct Slip {
    int64_t tag;
    uint64_t bytes;
    uint64_t shown;
  };

  /// The other rank writes all of it.
  alignas(128) uint64_t filled;
  Slip slips[slots];
  alignas(128) uint64_t emptied;
  alignas(128) char data[slots][slot_bytes];
};

struct Letter {
  static constexpr int any_tag = -1;

  char *data;
  uint64_t bytes;
  /// Of a send: where the receiver has mapped the data, if it has.
  uint64_t shown;
  int64_t tag;

  /// Negative tags are gpuccl's own.
  [[nodiscard]] GPUCCL_SHARED bool takes(int64_t sent) const {
    return tag == sent || (tag == any_tag && sent >= 0);
  }
};

/// The sends to one rank, or the receives from it.
struct Chute {
  static constexpr unsigned most_in_job = 128;

  Counters *counters;
  Mailbox *own;
  Mailbox *far;
  /// Counts from the end of the job's chutes.
  uint32_t first_letter;
  uint32_t letters;
  int32_t peer;
  uint8_t parts;
  /// The block that takes part 0. The others follow.
  uint8_t channel;
  bool sends;
};

/// Host memory at which a stream waits while a thread does its calls.
struct Gate {
  alignas(128) uint64_t opened;
  alignas(128) uint64_t closed;
};

struct Stay {
  Gate *gate;
  /// Set if the kernel leaves early. Peers may still be given the mirrors, so no copy must change
  /// those.
  uint64_t *guard;
};

/// Holds up a stream until as many lanes as its job counts have left that ticket.
struct Turn {
  Counters *counters;
  uint64_t ticket;
};

/// What some blocks do for one communicator. A Crew and its Rounds follow, or Chutes and their
/// Letters, or a Stay, or a Turn.
struct Job {
  enum class Type : uint8_t { rounds, mail, gate, turn };

  Status *status;
  /// With all that follows it.
  uint32_t bytes;
  uint32_t count : 16;
  uint32_t blocks : 8;
  uint32_t type : 8;
};

/// Jobs that run side by side.
struct Program {
  /// A longer argument makes the launch slower. This holds a collective of 8 ranks.
  static constexpr unsigned capacity = 608;

  /// Pinned memory, if the jobs do not fit here.
  const char *spilled;
  alignas(8) char jobs[capacity];
};

template <class Next, class T>
GPUCCL_SHARED const Next *following(const T *items, size_t count = 1) {
  return reinterpret_cast<const Next *>(items + count);
}

/// The first job's, if that is one collective.
GPUCCL_SHARED const Round &first_round(const Program &program) {
  return *following<Round>(following<Crew>(reinterpret_cast<const Job *>(program.jobs)));
}

/// Whether that block's job is such a collective, and is in the program itself.
GPUCCL_SHARED bool has_lone_round(const Program &program, unsigned block) {
  const Job &job = *reinterpret_cast<const Job *>(program.jobs);
  return program.spilled == nullptr && block < job.blocks && job.count == 1 &&
         static_cast<Job::Type>(job.type) == Job::Type::rounds;
}

} // namespace gpuccl::stream
