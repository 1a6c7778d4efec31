#include "schedule/cost_model.hpp"

#include "kernels/stream/program.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl::cost {
namespace {

constexpr size_t kib = 1024;

/// A link carries this in about the 1.4 µs that it costs to bring in a further launcher.
constexpr size_t least_link_bytes = 64 * kib;

} // namespace

bool inline_pays(gpuccl_kind kind, const ReductionFacts &facts, int ranks, size_t send_bytes,
                 size_t recv_bytes) {
  // The kernels do wide floats in software.
  send_bytes *= facts.rounds && !facts.vectorized ? 32 : 1;
  // The root of these has to take in every input anyway.
  if (kind == gpuccl_gather || kind == gpuccl_gatherv || kind == gpuccl_reduce) {
    return send_bytes * ranks <= 256 * kib;
  }
  if (kind == gpuccl_allreduce || kind == gpuccl_scan || kind == gpuccl_exscan) {
    return send_bytes * std::max(ranks - 1, 1) <= 32 * kib;
  }
  return std::max(send_bytes, recv_bytes) <= 64 * kib;
}

size_t slice_bytes(size_t bytes, int servers, bool launches) {
  return std::max(launches ? least_link_bytes : 0,
                  round_up(divide_up<size_t>(bytes, servers), 4 * kib));
}

bool sharing_out_pays(size_t bytes_per_rank) { return bytes_per_rank > least_link_bytes; }

bool rounding_once_pays(double in_order_us, double quickest_us) {
  return in_order_us <= 2 * quickest_us;
}

double mapping_us(size_t allocation_bytes) {
  return 200 + std::min(static_cast<double>(allocation_bytes) * 14e-6, 1300.0);
}

double saved_by_mapping_us(size_t moved_bytes, bool takes_turns) {
  const auto bytes = static_cast<double>(moved_bytes);
  return takes_turns ? std::min(15 + bytes * 1e-4, 350 + bytes * 15e-6) : 5 + bytes * 1.2e-6;
}

bool host_pays(size_t buffer_bytes, unsigned sharers) {
  return buffer_bytes <= std::min<size_t>(sharers, 4) * 256 * kib;
}

bool vote_pays(gpuccl_kind kind, size_t block_bytes, size_t blocks) {
  // Those that only exchange blocks gain little but the links within the node.
  const bool exchanges = kind == gpuccl_alltoall || kind == gpuccl_gather || kind == gpuccl_scatter;
  return exchanges ? block_bytes >= 1024 * kib : block_bytes * blocks >= 512 * kib;
}

bool padding_pays(size_t bytes, size_t padded_bytes, bool reduces) {
  return padded_bytes <= std::max(64 * kib, reduces ? 4 * bytes : bytes);
}

bool packs_at_once(size_t bytes) { return bytes <= 512 * kib; }

int network_channels(double message_bytes) {
  constexpr double least_message_bytes = 256 * kib;
  return message_bytes >= 4 * least_message_bytes   ? 4
         : message_bytes >= 2 * least_message_bytes ? 2
                                                    : 1;
}

void shape_relay(Relay &relay, bool reduces, unsigned max_blocks, size_t arena_bytes,
                 bool time_sliced) {
  constexpr size_t one_shot_limit = 512 * kib;
  constexpr size_t least_step_bytes = 16 * kib;
  constexpr size_t granule = 512;

  relay.pattern = !reduces                                      ? RelayPattern::exchange
                  : relay.bytes * relay.ranks <= one_shot_limit ? RelayPattern::one_shot
                                                                : RelayPattern::two_shot;
  const size_t blocks = std::clamp(max_blocks, 1U, max_relay_blocks);
  const size_t pieces = blocks * (relay.pattern == RelayPattern::two_shot ? relay.ranks : 1);
  // Steps are as large as the arena allows, since each costs two fences.
  const size_t most = arena_bytes / 2 / blocks / relay.ranks;
  const size_t piece = std::max(divide_up(relay.bytes, pieces), least_step_bytes / relay.ranks);
  relay.piece_bytes =
      static_cast<uint32_t>(std::min(round_up(piece, granule), most / granule * granule));
  relay.tiles = static_cast<uint32_t>(divide_up(relay.bytes, relay.tile_bytes()));
  relay.blocks = std::min(static_cast<uint32_t>(blocks), relay.tiles);
  // A look takes about 0.5 µs. A peer that waits for this GPU cannot arrive until we leave.
  relay.patience = time_sliced ? 8 : 2000;
}

unsigned most_stream_lanes(unsigned multiprocessors, int wanted) {
  constexpr unsigned kernels_at_once = 4;
  const unsigned lanes = wanted > 0 ? wanted : std::min(multiprocessors / kernels_at_once, 32U);
  return std::max(std::min(lanes, multiprocessors), 1U);
}

// A step must outlast its signals. Where processes take turns, it costs a turn.
void shape_crew(stream::Crew &crew, bool time_sliced) {
  const size_t step_bytes = (time_sliced ? 128 : 64) * kib;
  // Lines cost twice the bytes and save the fences, which pays up to an Allreduce of 1 MiB.
  crew.line_bytes = std::min<size_t>(
      stream::Portion::longest(stream::Portion::longest(1024 * kib, crew.ranks), crew.lanes),
      16 * kib);
  crew.slot_bytes = std::max(step_bytes / std::bit_ceil(std::max(crew.ranks - 1U, 1U)), kib);
}

unsigned stream_lanes(size_t longest, const stream::Crew &crew) {
  const size_t lane_bytes = std::min<size_t>(
      std::max<size_t>(4 * kib / std::bit_ceil(crew.ranks - 1U), 512), crew.line_bytes);
  return std::clamp<size_t>(divide_up(longest, lane_bytes), 1, crew.lanes);
}

bool second_shot_pays(gpuccl_kind kind, size_t bytes, const stream::Crew &crew, bool fits_lines) {
  if (crew.ranks <= 2) {
    return crew.ranks == 2 && kind == gpuccl_allreduce && bytes > 4096 * kib;
  }
  // A lane moves this much in the time of one more hop.
  const size_t saved = bytes * (crew.ranks - 1) * (crew.ranks - 2) / crew.ranks / crew.lanes;
  return !fits_lines || saved > 12 * kib;
}

} // namespace gpuccl::cost
