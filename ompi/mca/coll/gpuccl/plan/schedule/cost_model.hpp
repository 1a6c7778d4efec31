// Every threshold that chooses between two right ways of doing a thing.
#pragma once

#include "kernels/arithmetic/reductions.hpp"
#include "plan/schedule/kinds.h"

#include <chrono>

namespace gpuccl::stream {
struct DeviceTeam;
}

namespace gpuccl::cost {

/// Whether every rank should read all small host inputs itself, where the stock component would
/// take several steps.
bool inline_pays(gpuccl_kind kind, const ReductionFacts &facts, int ranks, size_t send_bytes,
                 size_t recv_bytes);

/// The part of a transfer that each server takes. A launch is not worth less than some size.
size_t slice_bytes(size_t bytes, int servers, bool launches = true);

/// Whether the root of a Bcast or a Reduce should leave the slices to the others. Its links carry
/// one slice each anyway, and its own would double that.
constexpr bool spares_root(gpuccl_kind kind, int servers) {
  return (kind == gpuccl_bcast || kind == gpuccl_reduce) && servers > 2;
}

/// Whether a call on mapped buffers is worth more than one launch.
bool sharing_out_pays(size_t bytes_per_rank);

/// For narrow floats: whether to keep rank order, where a schedule that rounds at each hop is
/// quicker.
bool rounding_once_pays(double in_order_us, double quickest_us);

/// What it takes to map an allocation and to close it again, and what that saves a call which moves
/// so much of it. Ranks that take turns on a GPU save the most.
double mapping_us(size_t allocation_bytes);
double saved_by_mapping_us(size_t moved_bytes, bool takes_turns);

/// For ranks that take turns on a GPU: whether a buffer that is not mapped should go through the
/// host, by copy engines, where their kernels would each need a turn.
bool host_pays(size_t buffer_bytes, unsigned sharers);

/// MPI's own sends of up to this size end with no receive, once they have waited that long for one.
constexpr size_t most_eager_bytes = size_t{32} << 10;
constexpr std::chrono::microseconds eager_patience{100};
/// For a send that is not mapped: whether it should pass through device memory, and not the host's.
constexpr bool passage_pays(size_t bytes) { return bytes > most_eager_bytes; }
/// What the sends to one peer take of that memory, and those that no receive has matched.
constexpr size_t most_passage_bytes = size_t{16} << 20;
/// Whether a message should be launched at once, and not with the next ones.
constexpr bool own_launch_pays(size_t bytes) { return bytes >= size_t{1} << 20; }

/// Across nodes: the shortest block whose call is worth the votes that lead to the GPU's executor,
/// or to the stock component if all buffers are on the host.
constexpr size_t least_voting_bytes(size_t blocks) {
  return blocks <= 4 ? size_t{32} << 10 : ((size_t{128} << 10) + blocks - 1) / blocks;
}
constexpr bool vote_pays(size_t block_bytes, size_t blocks) {
  return block_bytes >= least_voting_bytes(blocks);
}

/// For a call that is worth no vote: whether this rank's GPU should run its part of the schedule.
/// `is_dear` says that the CPU takes longer over its arithmetic than over a float sum.
bool gpu_pays_alone(size_t bytes, bool is_dear, bool has_mates);

/// Whether uneven blocks should be padded to the longest, so that a schedule can take them.
bool padding_pays(size_t bytes, size_t longest, size_t blocks);

/// Of a slice between nodes, and of the pieces into which an exchange cuts long blocks. Each takes
/// its proxy microseconds, so it is longer than within a node.
constexpr size_t most_network_message_bytes = size_t{1} << 20;
/// Each way, on a stream.
constexpr int exchange_lanes = 8;

/// Whether an exchange's piece is long enough to go by device memory, where the NIC reaches that.
bool direct_pays(size_t bytes);

/// Whether a device buffer is packed by one launch, and not piece by piece as it is sent.
bool packs_at_once(size_t bytes);
/// How long the start of a nonblocking call waits for the vote, so that its kernels run while the
/// program computes.
std::chrono::nanoseconds wait_for_launch(size_t bytes);

/// Whether a call is long enough to repay a system call that starts the progress thread on it.
bool waking_pays(size_t bytes);

/// A shorter message between nodes cannot fill a fast NIC, so more channels never cut one to less.
constexpr size_t least_network_message_bytes = size_t{256} << 10;

/// The blocks that one communicator's all-pairs kernel may have, on its share of a GPU. If they
/// spin, this leaves room for others, unless the user has said how many.
unsigned most_team_lanes(unsigned multiprocessors, int wanted, bool spins);
/// Those of a pair's sends, on a path of that many GB/s. Each has slots in an inbox of that room.
unsigned send_parts(double bandwidth, unsigned lanes, size_t room);
/// What a new inbox may take, where the process's others have that much.
size_t inbox_room(size_t taken_bytes);
/// Sets a team's lines and slots from its ranks and lanes. It takes lanes away if it must.
void shape_team(stream::DeviceTeam &team, size_t room, bool time_sliced);

/// For a plain call, which can also borrow a passage: whether a team that had little room will do.
bool all_pairs_pays(size_t longest, const stream::DeviceTeam &team);
/// A periodic dimension of two ranks takes two. From three on, the pipeline launches no more.
constexpr int most_all_pairs_rounds = 2;
/// For a call whose longest leg has that size.
unsigned stream_lanes(size_t longest, const stream::DeviceTeam &team);

/// For a reduction or a broadcast, whose single shot may fit the lines.
bool second_shot_pays(gpuccl_kind kind, size_t bytes, const stream::DeviceTeam &team,
                      bool fits_lines);

} // namespace gpuccl::cost
