// Small calls across nodes, in logarithmic steps. In an Allreduce each node's first rank collects
// its node's sum, and those ranks swap sums at doubling distances. Allgather passes on all that it
// has at doubling distances, and Reduce_scatter does that backwards. A scan passes its partial
// results on at doubling distances. Calls with a root go along a binomial tree.
#include "kernels/portability.hpp"
#include "plan/algorithms/binomial.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl::planner {
namespace {

/// The nodes that swap. Each of the others leaves its sum with the one that many before it.
int swapping_nodes(const Task &task) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(task.placement.nodes())));
}

/// Calls `visit(lane, node)` for that node's exchanges, in order. Both ends of one
/// have the same lane.
template <class Visit> void for_each_swap(const Task &task, int node, Visit visit) {
  const int swapping = swapping_nodes(task);
  for (int round = 0; node < swapping && 1 << round < swapping; ++round) {
    visit(1 + round, node ^ 1 << round);
  }
}

/// The node that this one leaves its sum with, or takes a sum from. Negative if there is none.
int twin_of(const Task &task, int node) {
  const int twin = node ^ swapping_nodes(task);
  return twin < task.placement.nodes() ? twin : -1;
}

// A node's first rank has a lane for its twin, one for each swap, and one for each other rank.
void write_allreduce(const Task &task, Schedule &part) {
  const Placement &placement = task.placement;
  const int node = placement.seat(part.rank).node;
  const int place = placement.local_index(part.rank);
  const std::span<const int> mates = placement.on_node(node);
  const int before_mates = rounds_for(swapping_nodes(task));

  part.lanes.resize(place > 0 ? 1 : before_mates + mates.size());
  LaneWriter writer(part);
  const ChunkIndex result{Area::output, 0};
  ChunkIndex sum{Area::input, 0};
  const auto join = [&](int lane, int rank, int their_lane) {
    part.lanes[lane].to = part.lanes[lane].from = {rank, their_lane};
  };
  const auto add_theirs = [&](int lane) {
    writer.add(lane, Action().receive().read(sum).write(result));
    sum = result;
  };
  const auto hand_over = [&] {
    writer.add(0, Action().read(sum).send());
    writer.add(0, Action().receive().write(result));
  };
  if (place > 0) {
    join(0, mates[0], before_mates + place);
    return hand_over();
  }
  std::vector<int> dependants;
  for (int mate = 1; mate < std::ssize(mates); ++mate) {
    join(dependants.emplace_back(before_mates + mate), mates[mate], 0);
    add_theirs(dependants.back());
  }
  if (const int twin = twin_of(task, node); twin >= 0) {
    join(0, placement.on_node(twin)[0], 0);
    twin < node ? hand_over() : add_theirs(*dependants.insert(dependants.begin(), 0));
  }
  for_each_swap(task, node, [&](int lane, int other) {
    join(lane, placement.on_node(other)[0], lane);
    writer.add(lane, Action().read(sum).send());
    add_theirs(lane);
  });
  for (const int lane : dependants) {
    writer.add(lane, Action().read(result).send());
  }
}

uint32_t blocks_in_round(int ranks, int round) {
  return std::min(1 << round, ranks - (1 << round));
}

int rotated_lanes(int ranks) {
  uint32_t lanes = 0;
  for (int round = 0; round < rounds_for(ranks); ++round) {
    lanes += divide_up(blocks_in_round(ranks, round), most_in_message);
  }
  return static_cast<int>(lanes);
}

// Scratch chunk i belongs to the rank i after this one. Lanes are numbered in the order of use.
void write_rotated(const Task &task, Schedule &part) {
  const int ranks = part.shape.ranks;
  const int rounds = rounds_for(ranks);
  const int lanes = rotated_lanes(ranks);
  part.lanes.resize(lanes);
  LaneWriter writer(part);
  const auto scratch = [](uint32_t index) { return ChunkIndex{Area::scratch, index}; };
  const bool gathers = task.kind == gpuccl_allgather;
  const auto rotate = [&] {
    for (uint32_t index = 0, run = 0, count = 0; index < static_cast<uint32_t>(ranks);
         index += count, ++run) {
      const uint32_t block = (part.rank + index) % ranks;
      count = std::min(most_in_message, ranks - std::max(block, index));
      const auto lane = static_cast<int>(run % lanes);
      gathers ? writer.add(lanes - 1 - lane,
                           Action(count).read(scratch(index)).write({Area::output, block}))
              : writer.add(lane, Action(count).read({Area::input, block}).write(scratch(index)));
    }
  };
  gathers ? writer.add(0, Action().read({Area::input, 0}).write(scratch(0))) : rotate();
  for (int turn = 0, lane = 0; turn < rounds; ++turn) {
    const int round = gathers ? turn : rounds - 1 - turn;
    const int ahead = (part.rank + (1 << round)) % ranks;
    const int behind = (part.rank + ranks - (1 << round)) % ranks;
    const uint32_t blocks = blocks_in_round(ranks, round);
    for (uint32_t near = 0; near < blocks; near += most_in_message, ++lane) {
      const uint32_t count = std::min(most_in_message, blocks - near);
      const uint32_t far = near + (1 << round);
      part.lanes[lane].to = {gathers ? behind : ahead, lane};
      part.lanes[lane].from = {gathers ? ahead : behind, lane};
      writer.add(lane, Action(count).read(scratch(gathers ? near : far)).send());
      writer.add(lane, Action(count)
                           .receive()
                           .read(scratch(near), !gathers)
                           .write(scratch(gathers ? far : near)));
    }
  }
  gathers ? rotate() : writer.add(lanes - 1, Action().read(scratch(0)).write({Area::output, 0}));
}

struct ScanRound {
  int distance;
  /// The lowest rank that sends.
  int first;
};

/// An Exscan hands each operand to the next rank, and then scans those.
std::vector<ScanRound> scan_rounds(const Task &task) {
  const int first = task.kind == gpuccl_exscan ? 1 : 0;
  std::vector<ScanRound> rounds(first, {1, 0});
  for (int distance = 1; first + distance < task.placement.ranks(); distance *= 2) {
    rounds.push_back({distance, first});
  }
  return rounds;
}

void write_scan(const Task &task, Schedule &part) {
  const std::vector<ScanRound> rounds = scan_rounds(task);
  part.lanes.resize(rounds.size());
  LaneWriter writer(part);
  const ChunkIndex result{Area::output, 0};
  ChunkIndex held{Area::input, 0};
  for (int lane = 0; lane < std::ssize(rounds); ++lane) {
    const auto [distance, first] = rounds[lane];
    if (part.rank >= first && part.rank + distance < part.shape.ranks) {
      part.lanes[lane].to = {part.rank + distance, lane};
      writer.add(lane, Action().read(held).send());
    }
    if (part.rank - distance >= first) {
      part.lanes[lane].from = {part.rank - distance, lane};
      writer.add(lane,
                 Action().receive().read(held, task.kind == gpuccl_scan || lane > 0).write(result));
      held = result;
    }
  }
  if (part.rank == 0 && task.kind == gpuccl_scan) {
    writer.add(0, Action().read(held).write(result));
  }
}

void write(const Task &task, Schedule &part) {
  (task.kind == gpuccl_allreduce ? write_allreduce
   : is_prefix(task.kind)        ? write_scan
   : has_root(task.kind)         ? binomial::write
                                 : write_rotated)(task, part);
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  if (has_root(task.kind)) {
    return binomial::effort(task);
  }
  Effort effort;
  if (is_prefix(task.kind)) {
    effort.lanes = effort.hops = effort.network_hops = static_cast<int>(scan_rounds(task).size());
    effort.steps = 2;
  } else if (task.kind != gpuccl_allreduce) {
    effort.lanes = rotated_lanes(placement.ranks());
    effort.hops = effort.network_hops = rounds_for(placement.ranks());
    effort.steps = effort.lanes > 1 ? 4 : 5;
    effort.count = std::min<uint32_t>(placement.ranks(), most_in_message);
    effort.scratch_chunks = placement.ranks();
  } else {
    const int swaps = rounds_for(swapping_nodes(task));
    effort.lanes = swaps + placement.most_on_a_node();
    effort.network_hops = swaps + (swapping_nodes(task) < placement.nodes() ? 2 : 0);
    effort.hops = effort.network_hops + (placement.most_on_a_node() > 1 ? 2 : 0);
    effort.steps = 2;
  }
  effort.step_blocks = effort.count;
  effort.network_messages = has_block_for_each_rank(task.kind) ? effort.lanes : effort.network_hops;
  effort.waits = effort.network_hops;
  return effort;
}

bool can_do(const Task &task) {
  // Scratch has to hold 32 bytes of every block.
  constexpr int most_held_blocks = 1 << 17;
  return task.placement.nodes() > 1 && task.kind != gpuccl_alltoall &&
         most_blocks(task.kind, task.placement.ranks()) <= most_held_blocks;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const Placement &placement = task.placement;
  const std::span<const int> mates = placement.on_node(traffic.node());
  const auto both_ways = [&](int rank) {
    traffic.add(mates[0], rank, 1);
    traffic.add(rank, mates[0], 1);
  };
  if (task.kind == gpuccl_allreduce) {
    std::ranges::for_each(mates, both_ways);
    for_each_swap(task, traffic.node(), [&](int, int) { both_ways(Traffic::elsewhere); });
    if (twin_of(task, traffic.node()) >= 0) {
      both_ways(Traffic::elsewhere);
    }
    return;
  }
  if (has_root(task.kind)) {
    return binomial::add_traffic(task, traffic);
  }
  const int ranks = placement.ranks();
  if (is_prefix(task.kind)) {
    for (const auto [distance, first] : scan_rounds(task)) {
      for (const int rank : mates) {
        if (rank >= first && rank + distance < ranks) {
          traffic.add(rank, rank + distance, 1);
        }
        if (rank - distance >= first && placement.seat(rank - distance).node != traffic.node()) {
          traffic.add(rank - distance, rank, 1);
        }
      }
    }
    return;
  }
  for (const int rank : mates) {
    for (int round = 0; round < rounds_for(ranks); ++round) {
      const int distance = task.kind == gpuccl_allgather ? ranks - (1 << round) : 1 << round;
      const int source = (rank + ranks - distance) % ranks;
      traffic.add(rank, (rank + distance) % ranks, blocks_in_round(ranks, round));
      if (placement.seat(source).node != traffic.node()) {
        traffic.add(source, rank, blocks_in_round(ranks, round));
      }
    }
  }
}

} // namespace

const Method doubling_method{"doubling", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
