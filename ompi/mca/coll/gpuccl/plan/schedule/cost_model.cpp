#include "plan/schedule/cost_model.hpp"

#include "kernels/program/program.hpp"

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

// It saves a launch and two copies, but a hop within the node goes through the proxy too.
bool gpu_pays_alone(size_t bytes, bool is_dear, bool has_mates) {
  return bytes > 8 * kib && (!has_mates || is_dear);
}

// However skewed they are, a short block's padding costs less than a message of its own.
bool padding_pays(size_t bytes, size_t longest, size_t blocks) {
  return longest <= 4 * kib || longest * blocks <= std::max(64 * kib, 4 * bytes);
}

bool direct_pays(size_t bytes) { return bytes >= 128 * kib; }

bool packs_at_once(size_t bytes) { return bytes <= 512 * kib; }

// The progress thread may take longer to wake than such a call takes. Shorter ones gain more by
// sharing a launch.
std::chrono::nanoseconds wait_for_launch(size_t bytes) {
  return std::chrono::microseconds(bytes < 8192 * kib ? 0 : 30);
}

bool waking_pays(size_t bytes) { return bytes >= 1024 * kib; }

unsigned most_team_lanes(unsigned multiprocessors, int wanted, bool spins) {
  constexpr unsigned kernels_at_once = 4;
  const unsigned usual =
      spins ? std::min(multiprocessors / kernels_at_once, stream::max_lanes) : stream::max_lanes;
  return std::max(std::min(wanted > 0 ? wanted : usual, multiprocessors), 1U);
}

// Beyond the usual ones, a pair takes only half its room, as a rank may have many peers.
unsigned send_parts(double bandwidth, unsigned lanes, size_t room) {
  constexpr size_t usual_parts = 8;
  constexpr double part_gbps = 16;
  const size_t fitting = room / sizeof(stream::P2pFifo);
  const size_t wanted = std::min(static_cast<size_t>(bandwidth / part_gbps), fitting / 2);
  return std::clamp<size_t>(std::min(std::max(wanted, usual_parts), fitting), 1,
                            std::min(lanes, stream::P2pFifo::most_parts));
}

// Each takes a third of what is left, so the first are the quickest and eight fit the slab.
size_t inbox_room(size_t taken_bytes) {
  constexpr size_t budget = 52 * kib * kib;
  const size_t third = (budget - std::min(taken_bytes, budget)) / 3;
  return std::max(third - third % (4 * kib), 512 * kib); // Flags lie right after it.
}

// A step must outlast its signals. Where processes take turns, it costs a turn.
void shape_team(stream::DeviceTeam &team, size_t room, bool time_sliced) {
  const size_t step_bytes = (time_sliced ? 128 : 64) * kib;

  const unsigned peers = std::bit_ceil(std::max(team.ranks - 1U, 1U));
  team.slot_bytes = std::max(step_bytes / peers, kib);
  // Lines cost twice the bytes and save the fences, which pays up to an Allreduce of 1 MiB.
  const auto fits_with = [&](unsigned lanes) {
    team.lanes = lanes;
    team.line_bytes = std::min<size_t>(
        stream::Portion::longest(stream::Portion::longest(1024 * kib, team.ranks), lanes),
        16 * kib);
    return team.slots_end() <= room;
  };
  // A few lanes fewer cost less than shorter lines or slots.
  const unsigned most = team.lanes;
  for (unsigned lanes = most; !fits_with(lanes) && 4 * (lanes - 1) >= 3 * most;) {
    --lanes;
  }
  if (team.slots_end() > room) {
    fits_with(most);
  }
  while (team.slots_end() > room && team.areas_end() > room / 4 && team.line_bytes > 512) {
    team.line_bytes = round_up(team.line_bytes / 2, 256U);
  }
  while (team.slots_end() > room && team.lanes > 1) {
    if (team.slot_bytes > kib && size_t{team.slot_bytes} * peers > step_bytes / 4) {
      team.slot_bytes /= 2;
    } else {
      team.lanes /= 2;
    }
  }
}

bool all_pairs_pays(size_t longest, const stream::DeviceTeam &team) {
  return team.lanes >= 8 || longest <= team.lanes * 256 * kib;
}

unsigned stream_lanes(size_t longest, const stream::DeviceTeam &team) {
  const size_t lane_bytes = std::min<size_t>(
      std::max<size_t>(4 * kib / std::bit_ceil(team.ranks - 1U), 512), team.line_bytes);
  return std::clamp<size_t>(divide_up(longest, lane_bytes), 1, team.lanes);
}

bool second_shot_pays(gpuccl_kind kind, size_t bytes, const stream::DeviceTeam &team,
                      bool fits_lines) {
  if (team.ranks <= 2) {
    return team.ranks == 2 && kind == gpuccl_allreduce && bytes > 4096 * kib;
  }
  // A lane moves this much in the time of one more hop.
  const size_t saved = bytes * (team.ranks - 1) * (team.ranks - 2) / team.ranks / team.lanes;
  return !fits_lines || saved > 12 * kib;
}

} // namespace gpuccl::cost
