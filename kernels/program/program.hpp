// What the kernels that wait for peers are told to do, and the memory that it shares with peers and
// the host. Nothing here counts calls, so a graph can launch the same Program any number of times.
#pragma once

#include "kernels/executor/execution.hpp"

namespace gpuccl::stream {

constexpr unsigned max_ranks = 64;
constexpr unsigned max_lanes = 64;
/// A block's first threads signal and wait, while the others move data.
constexpr unsigned sync_threads = 64;
constexpr unsigned workers = 512;
/// For a lone round of lines, which has kernels of its own.
constexpr unsigned most_line_workers = 960;

/// The part of some bytes that one of several lanes takes.
struct Portion {
  uint64_t begin;
  uint64_t bytes;

  static constexpr unsigned granule = 256;

  /// In granules, of which 32 bits count a TiB. A wider division takes a GPU long.
  GPUCCL_SHARED static unsigned granules(uint64_t whole, unsigned lanes) {
    return divide_up(static_cast<unsigned>(divide_up<uint64_t>(whole, granule)), lanes);
  }
  GPUCCL_SHARED static uint64_t longest(uint64_t whole, unsigned lanes) {
    return uint64_t{granules(whole, lanes)} * granule;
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
  /// For the first two kinds, its place on the node.
  int64_t peer;
  uint64_t call;
  uint64_t own;
  uint64_t theirs;
};

/// A kernel that has waited a while says so again and again.
struct Wait {
  /// What it is in, besides a gpuccl_kind.
  enum : uint8_t { sending = 254, receiving = 255 };
  /// A schedule's lane cannot tell who holds it up, and nor can a kernel that waits for a HostTask.
  static constexpr int unknown_peer = 0x3fffff;

  /// The host's clock when it began, and the Job's `launch`.
  uint64_t since : 16;
  uint64_t launch : 16;
  uint64_t peer : 22;
  uint64_t in_team : 1;
  /// It has the hardware queue that the default stream needs too.
  uint64_t in_default_queue : 1;
  uint64_t in : 8;
};

/// A kernel that starts tells the proxy so, which cannot see a graph's replay.
struct ProxyRequest {
  uint32_t operation;
  /// The low bits of its epoch, counted in slices.
  uint32_t slices;
};

/// Host memory, one for each communicator. The arrays go by the peer, modulo their length. A round
/// names its peers by their places on the node, and sets `in_team`.
struct Status {
  static constexpr uint64_t stop = uint64_t{1} << 63;

  /// The host's clock in ticks, whose low 16 bits are never zero, and `stop` once kernels must
  /// leave.
  alignas(128) uint64_t pulse;
  /// The default stream's hardware queue, or zero if the host does not know it.
  uint64_t default_queue;
  alignas(128) uint64_t waits[max_ranks];
  Mistake mistakes[max_ranks];
  /// As in Counters.
  uint64_t rounds_in_place;
  /// By lane: that of the last Round that had one.
  alignas(128) uint64_t tickets[max_lanes];
  /// The last schedule's ProxyRequest.
  alignas(128) uint64_t proxy_request;
};

/// Device memory that only its owner uses.
struct Counters {
  struct alignas(32) Lane {
    uint64_t calls;
    uint64_t steps;
    /// Zero while a kernel has the lane, and for good once one has given up.
    uint64_t free;
    /// Where a plain call's kernel left off.
    uint64_t place;
  };
  static constexpr uint64_t finished = UINT64_MAX;

  Lane lanes[max_lanes];
  /// As in Status.
  uint64_t tickets[max_lanes];
  /// Those in which all ranks had registered buffers.
  uint64_t rounds_in_place;
  /// Not zero once a schedule has used the slots.
  uint64_t slots_shared;
  /// For the barrier between a job's blocks.
  uint64_t arrivals;
  uint64_t barriers;

  /// These follow: how far each worker of a plain call's lane has come with its lines.
  [[nodiscard]] GPUCCL_SHARED uint16_t *worker_places(unsigned lane) {
    return reinterpret_cast<uint16_t *>(this + 1) + size_t{lane} * most_line_workers;
  }
};

/// That of a lane's lines, after that many calls. It is never zero.
GPUCCL_SHARED uint32_t flag_of_call(uint64_t calls) {
  return static_cast<uint32_t>(calls) | 1U << 31;
}

/// The ranks of a node that do collectives together. Each has an inbox,
/// with an area for each peer and lane, with a flag and two sets of headers and lines.
/// After all areas come the slots: four sets of two for each peer and lane.
struct DeviceTeam {
  static constexpr unsigned flag_bytes = 256;
  static constexpr unsigned header_bytes = 256;
  static constexpr unsigned slot_sets = 4;

  Counters *counters;
  /// Where a Round leaves its ticket.
  uint64_t *tickets;
  /// This rank's.
  char *inbox;
  /// From here to the addresses of all inboxes. They end the job, so that its first Round lies at a
  /// fixed place, which saves a small call 1 µs.
  uint32_t inboxes_at;
  /// The data of one shot. A call with a single shot has the room of both.
  uint32_t line_bytes;
  uint32_t slot_bytes;
  uint16_t lanes;
  uint16_t rank;
  uint16_t ranks;

  [[nodiscard]] GPUCCL_SHARED char *const *inboxes() const {
    return reinterpret_cast<char *const *>(reinterpret_cast<const char *>(this) + inboxes_at);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned header_at(unsigned set) const {
    return flag_bytes + set * (header_bytes + 4 * line_bytes);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned slot_at(unsigned set, unsigned shot) const {
    return (2 * set + shot) * slot_bytes;
  }
  [[nodiscard]] GPUCCL_SHARED unsigned area_at(unsigned from, unsigned to, unsigned lane) const {
    return index_of(from, to, lane) * header_at(2);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned areas_end() const { return area_at(ranks, 0, 0); }
  [[nodiscard]] GPUCCL_SHARED unsigned slots_at(unsigned from, unsigned to, unsigned lane) const {
    return areas_end() + index_of(from, to, lane) * slot_at(slot_sets, 0);
  }
  [[nodiscard]] GPUCCL_SHARED unsigned slots_end() const { return slots_at(ranks, 0, 0); }

private:
  [[nodiscard]] GPUCCL_SHARED unsigned index_of(unsigned from, unsigned to, unsigned lane) const {
    return (from - (from > to ? 1 : 0)) * lanes + lane;
  }
};

/// What goes to one rank and comes from it. A rank's leg to itself is a copy.
struct Leg {
  const char *from;
  uint64_t from_bytes;
  char *to;
  uint64_t to_bytes;
  /// Where that rank has mapped the two, if the Round is `registered`.
  uint64_t mapped_from;
  uint64_t mapped_to;
};

/// One collective, followed by a Leg for each rank, or by an Execution. Data passes up to three
/// stages: legs are pushed, what has come is folded with `own` into a result, and legs are drained.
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
  /// A power of two, or zero for the usual: polls of a flag before a plain call's kernel leaves.
  uint8_t spin_limit;
  uint8_t kind;
  uint8_t lanes;
  /// Whether any rank folds what was pushed, and whether any sends on what it has folded.
  bool folds_pushed;
  bool relays;
  /// No signature shows whether the legs' two ends agree.
  bool uneven;
  /// Peers have mapped this rank's buffers, and may work on them where they are.
  bool registered;
  /// All its buffers are whole, aligned vectors.
  bool whole;
  /// The executor does it, and the Round only brings the headers.
  bool scheduled;
  /// A plain call's kernel has left early, and is launched again.
  bool resumes;

  [[nodiscard]] GPUCCL_SHARED bool has_two_shots() const { return folds_pushed && relays; }
};

/// An inbox for sends and receives has one for each part of a message. `filled` and `emptied` are
/// the head and the tail of the Simple protocol.
struct P2pFifo {
  static constexpr unsigned most_parts = 32;
  static constexpr unsigned slots = 4;
  static constexpr unsigned slot_bytes = 60 << 10;

  struct MessageHeader {
    int64_t tag;
    uint64_t bytes;
    uint64_t registered;
  };

  struct Slot {
    /// Of the message that begins here.
    alignas(128) MessageHeader header;
    /// What this slot has of it, and what is yet to come.
    uint64_t bytes;
    uint64_t bytes_to_come;
    alignas(128) char data[slot_bytes];
  };

  /// The other end writes all of it.
  alignas(128) uint64_t filled;
  alignas(128) uint64_t emptied;
  Slot slot[slots];
};

struct P2pWork {
  static constexpr int any_tag = -1;

  char *data;
  uint64_t bytes;
  /// Of a send: where the receiver has mapped the data, if it has.
  uint64_t registered;
  int64_t tag;

  /// Negative tags are gpuccl's own.
  [[nodiscard]] GPUCCL_SHARED bool takes(int64_t sent) const {
    return tag == sent || (tag == any_tag && sent >= 0);
  }
};

/// The sends to one rank, or the receives from it.
struct P2pConnection {
  static constexpr unsigned most_in_job = 128;

  /// Device memory: by part, the slots received and those sent. One is zero while a kernel has it.
  uint64_t *counts;
  P2pFifo *own;
  P2pFifo *far;
  /// Counts from the end of the job's connections.
  uint32_t first_work;
  uint32_t work_count;
  int32_t peer;
  uint8_t parts;
  /// The block that takes part 0. The others follow.
  uint8_t channel;
  bool sends;
  /// As in a Wait.
  uint8_t in;
};

/// Holds up a stream until as many lanes as its job counts have left that ticket.
struct Turn {
  const uint64_t *tickets;
  uint64_t ticket;
};

/// What some blocks do for one communicator. A DeviceTeam and its Rounds follow, or P2pConnections
/// and their P2pWorks, or a Turn.
struct Job {
  enum class Type : uint8_t { rounds, p2p, turn };

  /// Null in a plain call, whose kernel leaves where it would have to wait long.
  Status *status;
  /// With all that follows it.
  uint32_t bytes;
  uint32_t count : 16;
  uint32_t blocks : 12;
  uint32_t type : 4;
  /// On a stream: counts the process's launches.
  uint16_t launch;
};

/// Jobs that run side by side.
struct Program {
  /// A longer argument makes the launch slower. This holds a collective of 8 ranks.
  static constexpr unsigned capacity = 624;

  /// Pinned memory, if the jobs do not fit here.
  const char *spilled;
  uint32_t blocks;
  alignas(8) char jobs[capacity];
};

static_assert(sizeof(Job) + sizeof(DeviceTeam) + sizeof(Round) +
                  8 * (sizeof(char *) + sizeof(Leg)) <=
              Program::capacity);

template <class Next, class T>
GPUCCL_SHARED const Next *following(const T *items, size_t count = 1) {
  return reinterpret_cast<const Next *>(items + count);
}

GPUCCL_SHARED const Round &first_round(const Job &job) {
  return *following<Round>(following<DeviceTeam>(&job));
}

GPUCCL_SHARED const Job &first_job(const Program &program) {
  return *reinterpret_cast<const Job *>(program.jobs);
}

GPUCCL_SHARED const Execution &execution_of(const Round &round) {
  return *following<Execution>(&round);
}

/// Whether that block's job is one collective, and is in the program itself.
GPUCCL_SHARED bool has_lone_round(const Program &program, unsigned block) {
  const Job &job = first_job(program);
  return program.spilled == nullptr && block < job.blocks && job.count == 1 &&
         static_cast<Job::Type>(job.type) == Job::Type::rounds;
}

} // namespace gpuccl::stream
