// Alltoall over the rings' links alone. Each ring has a lane in both directions, and a block goes
// the shorter way round, relayed by the ranks between. All hops then carry the same load.
#include "plan/algorithms/method.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>

namespace gpuccl::planner {
namespace {

/// A lane's steps grow with the square of the ranks.
constexpr int most_ranks = 128;

/// Channels come in pairs, so an odd number rounds down, and 1 rounds up.
int pairs_of(const Task &task) { return std::max(1, task.channels / 2); }

bool are_opposite(const topo::Channel &one, const topo::Channel &other) {
  std::vector<int> turned(other.gpus.rbegin(), other.gpus.rend());
  std::rotate(turned.begin(), std::ranges::find(turned, one.gpus.front()), turned.end());
  return turned == one.gpus;
}

/// The plan's rings, with those last whose opposite comes earlier: few pairs then share no link.
std::vector<const topo::Channel *> rings_of(const topo::Plan &plan) {
  std::vector<const topo::Channel *> rings;
  std::vector<const topo::Channel *> unmatched;
  std::vector<const topo::Channel *> opposites;
  for (const topo::Channel &ring : plan.rings) {
    const auto match = std::ranges::find_if(
        unmatched, [&](const topo::Channel *earlier) { return are_opposite(*earlier, ring); });
    if (match == unmatched.end()) {
      rings.push_back(&ring);
      unmatched.push_back(&ring);
    } else {
      opposites.push_back(&ring);
      unmatched.erase(match);
    }
  }
  rings.insert(rings.end(), opposites.begin(), opposites.end());
  return rings;
}

/// Writes lanes `first` and `first + 1`, which carry the two parts of those numbers.
void write_pair(Schedule &part, const std::vector<int> &order, int first) {
  const int ranks = part.shape.ranks;
  const int position = static_cast<int>(std::ranges::find(order, part.rank) - order.begin());
  const auto ahead = [&](int lane, int distance) {
    return order[(position + ranks + (lane == first ? distance : -distance)) % ranks];
  };
  LaneWriter writer(part);
  for (const int lane : {first, first + 1}) {
    part.lanes[lane].channel = lane;
    if (ranks > 1) {
      part.lanes[lane].to = {ahead(lane, 1), lane};
      part.lanes[lane].from = {ahead(lane, -1), lane};
    }
  }
  for (int distance = 1; distance <= ranks / 2; ++distance) {
    // The rank opposite is equally far both ways, so each direction takes one part to it.
    const bool shared = 2 * distance == ranks;
    const uint32_t count = shared ? 1 : 2;
    const auto chunk = [&](Area area, int lane, int offset) {
      return chunk_of(part.shape, area, ahead(lane, offset), shared ? lane : first);
    };
    for (const int lane : {first, first + 1}) {
      writer.add(lane, Action(count).read(chunk(Area::input, lane, distance)).send());
    }
    for (const int lane : {first, first + 1}) {
      for (int relayed = 1; relayed < distance; ++relayed) {
        writer.add(lane, Action(count).receive().send());
      }
      writer.add(lane, Action(count).receive().write(chunk(Area::output, lane, -distance)));
    }
  }
  for (const int lane : {first, first + 1}) {
    writer.add(lane, Action()
                         .read(chunk_of(part.shape, Area::input, part.rank, lane))
                         .write(chunk_of(part.shape, Area::output, part.rank, lane)));
  }
}

void write(const Task &task, Schedule &part) {
  const int lanes = 2 * pairs_of(task);
  part.shape.block_chunks = lanes;

  part.lanes.resize(lanes);
  const std::vector<const topo::Channel *> rings = rings_of(task.plan);
  for (int pair = 0; pair < pairs_of(task); ++pair) {
    write_pair(part, task.placement.along(rings[pair % rings.size()]->gpus, 0), 2 * pair);
  }
}

Effort effort(const Task &task) {
  const int farthest = task.placement.ranks() / 2;
  const int hops = farthest * (farthest + 1) / 2;
  Effort effort{2 * pairs_of(task), hops, 0, hops + farthest + 1, 1.0 / pairs_of(task)};
  effort.count = task.placement.ranks() > 2 ? 2 : 1;
  return effort;
}

bool can_do(const Task &task) {
  return task.kind == gpuccl_alltoall && task.placement.nodes() == 1 &&
         task.placement.ranks() <= most_ranks;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const int ranks = task.placement.ranks();
  const double blocks = (ranks * ranks - ranks % 2) / 8.0 / pairs_of(task);
  const std::vector<const topo::Channel *> rings = rings_of(task.plan);
  for (int pair = 0; pair < pairs_of(task); ++pair) {
    const std::vector<int> order = task.placement.along(rings[pair % rings.size()]->gpus, 0);
    for (int index = 0; index < ranks; ++index) {
      traffic.add(order[index], order[(index + 1) % ranks], blocks);
      traffic.add(order[(index + 1) % ranks], order[index], blocks);
    }
  }
}

} // namespace

const Method pivot_method{"pivot", true, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
