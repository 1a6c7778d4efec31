#include "plan/schedule/verify_form.hpp"

#include "plan/schedule/buffers.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace gpuccl::planner {
namespace {

using std::to_string;

void check_range(Site site, const Cells &cells, ChunkIndex first, uint32_t count) {
  const size_t chunks = cells.chunks(first.area);
  if (size_t{first.index} + count > chunks) {
    throw ScheduleError(site, "a count of " + to_string(count) + " from " + name_of(first) +
                                  " is out of bounds: there are " + to_string(chunks));
  }
}

void check_memory(Site site, const Step &step, const Cells &cells) {
  const bool uses_target = step.writes || step.accumulates;
  if (step.reads) {
    check_range(site, cells, step.source, step.count);
  }
  if (uses_target) {
    check_range(site, cells, step.target, step.count);
  }
  if (!step.writes) {
    return;
  }
  const size_t target = cells.of(step.target);
  if (cells.is_read_only(target)) {
    throw ScheduleError(site, "it writes " + name_of(step.target) + ", but the input must stay");
  }
  const size_t source = step.reads ? cells.of(step.source) : target;
  if (source != target && source < target + step.count && target < source + step.count) {
    throw ScheduleError(site, "its source and its target partly overlap");
  }
}

void check_action(Site site, const Step &step, const Lane &lane, const ScheduleShape &shape) {
  const int operands = int{step.receives} + int{step.reads} + int{step.accumulates};
  if ((operands > 0) != (step.writes || step.sends)) {
    throw ScheduleError(site, operands > 0 ? "its value goes nowhere" : "it has no operand");
  }
  if (operands > 1 && !combines(shape.kind)) {
    throw ScheduleError(site, "it reduces, which " + std::string(name_of(shape.kind)) + " cannot");
  }
  if (operands > 0 && (step.count == 0 || step.count > shape.most_count)) {
    throw ScheduleError(site, "its count of " + to_string(step.count) + " is not from 1 to " +
                                  to_string(shape.most_count));
  }
  if (step.sends && lane.to.rank == LaneAddress::no_rank) {
    throw ScheduleError(site, "it sends, but no lane receives from its lane");
  }
  if (step.receives && lane.from.rank == LaneAddress::no_rank) {
    throw ScheduleError(site, "it receives, but no lane sends to its lane");
  }
}

void check_steps(const Schedule &part) {
  const Cells cells(part.shape, part.rank);
  std::set<std::pair<int, int>> awaited;
  const auto for_each_step = [&](const auto &check) {
    for (Site site{part.rank, 0}; site.lane < std::ssize(part.lanes); ++site.lane) {
      const Lane &lane = part.lanes[site.lane];
      for (site.step = 0; site.step < std::ssize(lane.steps); ++site.step) {
        check(site, lane.steps[site.step]);
      }
    }
  };
  for_each_step([&](Site site, const Step &step) {
    check_action(site, step, part.lanes[site.lane], part.shape);
    check_memory(site, step, cells);
    if (step.after_lane == Step::no_lane) {
      return;
    }
    if (step.after_lane == site.lane || static_cast<size_t>(step.after_lane) >= part.lanes.size() ||
        step.after_step >= part.lanes[step.after_lane].steps.size()) {
      throw ScheduleError(site, "it waits for lane " + to_string(step.after_lane) + ", step " +
                                    to_string(step.after_step) + ", which is no other lane's step");
    }
    awaited.emplace(step.after_lane, step.after_step);
  });
  for_each_step([&](Site site, const Step &step) {
    if (step.awaited != awaited.contains({site.lane, site.step})) {
      throw ScheduleError(site, step.awaited ? "it is marked as awaited, but no step waits for it"
                                             : "a step waits for it, but it is not marked so");
    }
  });
}

/// `end` is where this lane names its peer, and `other_end` where the peer must name it back.
void check_address(std::span<const Schedule> parts, Site site, LaneAddress Lane::*end,
                   LaneAddress Lane::*other_end) {
  const LaneAddress peer = parts[site.rank].lanes[site.lane].*end;
  if (peer.rank == LaneAddress::no_rank) {
    return;
  }
  const auto fail = [&](const char *cause) {
    throw ScheduleError(site, (end == &Lane::to ? "it sends to " : "it receives from ") +
                                  name_of(Site{peer.rank, peer.lane}) + cause);
  };
  if (peer.rank == site.rank || static_cast<size_t>(peer.rank) >= parts.size() ||
      static_cast<size_t>(peer.lane) >= parts[peer.rank].lanes.size()) {
    fail(", which is no other rank's lane");
  }
  const Lane &other = parts[peer.rank].lanes[peer.lane];
  if ((other.*other_end).rank != site.rank || (other.*other_end).lane != site.lane) {
    fail(", which does not name it in turn");
  }
  if (other.channel != parts[site.rank].lanes[site.lane].channel) {
    fail(", which is on another channel");
  }
}

void check_messages(std::span<const Schedule> parts, Site sender) {
  const Lane &lane = parts[sender.rank].lanes[sender.lane];
  if (lane.to.rank == LaneAddress::no_rank) {
    return;
  }
  Site receiver{lane.to.rank, lane.to.lane};
  const std::vector<Step> &theirs = parts[receiver.rank].lanes[receiver.lane].steps;
  const auto advance = [](Site &site, const std::vector<Step> &steps, bool Step::*acts) {
    site.step =
        std::ranges::find(steps.begin() + (site.step + 1), steps.end(), true, acts) - steps.begin();
    return site.step < std::ssize(steps);
  };
  for (;;) {
    const bool sent = advance(sender, lane.steps, &Step::sends);
    const bool received = advance(receiver, theirs, &Step::receives);
    if (!sent && !received) {
      return;
    }
    if (!received) {
      throw ScheduleError(sender, "rank " + to_string(receiver.rank) + " never receives this");
    }
    if (!sent) {
      throw ScheduleError(receiver, "rank " + to_string(sender.rank) + " never sends this");
    }
    if (lane.steps[sender.step].count != theirs[receiver.step].count) {
      throw ScheduleError(receiver, "its count is not that of its sender, " + name_of(sender));
    }
  }
}

void check_shape(std::span<const Schedule> parts, int rank) {
  const Schedule &part = parts[rank];
  const ScheduleShape &shape = part.shape;
  if (shape != parts[0].shape || part.rank != rank || shape.ranks != std::ssize(parts)) {
    throw ScheduleError({rank}, "its part belongs to another schedule or rank");
  }
  if (!has_schedules(shape.kind) || shape.block_chunks == 0 || shape.root < 0 ||
      shape.root >= shape.ranks) {
    throw ScheduleError({rank}, "the collective, the root or the number of chunks is impossible");
  }
  if (part.lanes.size() > shape.most_lanes) {
    throw ScheduleError({rank}, "it has more than " + to_string(shape.most_lanes) + " lanes");
  }
}

} // namespace

void verify_form(std::span<const Schedule> parts) {
  if (parts.empty()) {
    throw ScheduleError({}, "its part is missing");
  }
  for (int rank = 0; rank < std::ssize(parts); ++rank) {
    check_shape(parts, rank);
    check_steps(parts[rank]);
  }
  for (Site site; site.rank < std::ssize(parts); ++site.rank) {
    for (site.lane = 0; site.lane < std::ssize(parts[site.rank].lanes); ++site.lane) {
      check_address(parts, site, &Lane::to, &Lane::from);
      check_address(parts, site, &Lane::from, &Lane::to);
      check_messages(parts, site);
    }
  }
}

} // namespace gpuccl::planner
