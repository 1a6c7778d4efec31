#include "test/schedule/interpreter.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>

namespace gpuccl::planner {
namespace {

using Numbers = std::vector<uint64_t>;

struct LaneRun {
  size_t done = 0;
  std::deque<Numbers> sent;
};

struct RankRun {
  /// Room for two buffers of a block for each rank, and for scratch.
  Numbers memory;
  std::array<size_t, 3> starts;
  Numbers input;
  std::vector<LaneRun> lanes;

  uint64_t &at(ChunkIndex chunk, size_t offset) {
    return memory.at(starts.at(static_cast<size_t>(chunk.area)) + chunk.index + offset);
  }
};

RankRun start(const Schedule &part, std::mt19937 &random) {
  const ScheduleShape &shape = part.shape;
  const size_t buffer = size_t{shape.block_chunks} * shape.ranks;
  const size_t own = size_t{shape.block_chunks} * part.rank;
  RankRun run{Numbers(3 * buffer + shape.most_scratch_chunks),
              {0, 2 * buffer, 3 * buffer},
              {},
              std::vector<LaneRun>(part.lanes.size())};
  std::ranges::generate(run.memory, std::ref(random));
  if (shape.in_place) {
    run.starts[0] = shape.kind == gpuccl_allgather || shape.kind == gpuccl_gather ? own : 0;
    run.starts[1] = shape.kind == gpuccl_scatter ? own : 0;
  }
  run.input.assign(&run.at({}, 0), &run.at({}, buffer));
  return run;
}

bool try_step(const Schedule &part, size_t index, std::vector<RankRun> &runs) {
  const Lane &lane = part.lanes[index];
  RankRun &rank = runs[part.rank];
  LaneRun &run = rank.lanes[index];
  if (run.done == lane.steps.size()) {
    return false;
  }
  const Step &step = lane.steps[run.done];
  auto *inbox = step.receives ? &runs[lane.from.rank].lanes[lane.from.lane].sent : nullptr;
  if ((step.after_lane >= 0 && rank.lanes[step.after_lane].done <= step.after_step) ||
      (step.receives && inbox->empty()) || (step.sends && run.sent.size() == messages_in_flight)) {
    return false;
  }
  Numbers value(step.count);
  if (step.receives) {
    value = inbox->front();
    inbox->pop_front();
  }
  for (size_t offset = 0; offset < value.size(); ++offset) {
    value[offset] += step.reads ? rank.at(step.source, offset) : 0;
    value[offset] += step.accumulates ? rank.at(step.target, offset) : 0;
    if (step.writes) {
      rank.at(step.target, offset) = value[offset];
    }
  }
  if (step.sends) {
    run.sent.push_back(value);
  }
  ++run.done;
  return true;
}

/// Nothing where that rank's output has no such block.
std::optional<uint64_t> expected(const ScheduleShape &shape, const std::vector<RankRun> &runs,
                                 int rank, int block, size_t part) {
  const auto input = [&](int from, int index) {
    return runs[from].input[index * shape.block_chunks + part];
  };
  const auto sum = [&](int ranks, int index) {
    uint64_t total = 0;
    for (int from = 0; from < ranks; ++from) {
      total += input(from, index);
    }
    return total;
  };
  const auto only = [](bool has, uint64_t value) {
    return has ? value : std::optional<uint64_t>();
  };
  switch (shape.kind) {
  case gpuccl_allgather: return input(block, 0);
  case gpuccl_alltoall: return input(block, rank);
  case gpuccl_gather: return only(rank == shape.root, input(block, 0));
  case gpuccl_bcast: return only(block == 0, input(shape.root, 0));
  case gpuccl_scatter: return only(block == 0, input(shape.root, rank));
  case gpuccl_reduce: return only(block == 0 && rank == shape.root, sum(shape.ranks, 0));
  case gpuccl_scan: return only(block == 0, sum(rank + 1, 0));
  case gpuccl_exscan: return only(block == 0 && rank > 0, sum(rank, 0));
  case gpuccl_reduce_scatter_block: return only(block == 0, sum(shape.ranks, rank));
  default: return only(block == 0, sum(shape.ranks, 0));
  }
}

} // namespace

bool computes_its_collective(const std::vector<Schedule> &parts, std::mt19937 &random) {
  std::vector<RankRun> runs;
  std::vector<std::pair<int, size_t>> lanes;
  size_t left = 0;
  for (const Schedule &part : parts) {
    runs.push_back(start(part, random));
    for (size_t lane = 0; lane < part.lanes.size(); ++lane) {
      lanes.emplace_back(part.rank, lane);
      left += part.lanes[lane].steps.size();
    }
  }
  // Earlier lanes always go first, so that some fall as far behind as they can.
  std::ranges::shuffle(lanes, random);
  while (std::ranges::any_of(
      lanes, [&](const auto &lane) { return try_step(parts[lane.first], lane.second, runs); })) {
    --left;
  }
  const ScheduleShape &shape = parts[0].shape;
  for (int rank = 0; rank < shape.ranks; ++rank) {
    for (uint32_t chunk = 0; chunk < shape.ranks * shape.block_chunks; ++chunk) {
      const auto value =
          expected(shape, runs, rank, chunk / shape.block_chunks, chunk % shape.block_chunks);
      if (value && *value != runs[rank].at({Area::output, chunk}, 0)) {
        return false;
      }
    }
  }
  return left == 0;
}

void mark_awaited(Schedule &part) {
  for (Lane &lane : part.lanes) {
    for (Step &step : lane.steps) {
      step.awaited = false;
    }
  }
  for (const Lane &lane : part.lanes) {
    for (const Step &step : lane.steps) {
      if (step.after_lane != Step::no_lane) {
        part.lanes[step.after_lane].steps[step.after_step].awaited = true;
      }
    }
  }
}

} // namespace gpuccl::planner
