#include "plan/schedule/verify.hpp"
#include "test/schedule/interpreter.hpp"
#include "test/schedule/support.hpp"

namespace gpuccl::planner {
namespace {

using Parts = std::vector<Schedule>;
/// Returns whether it applies to that step.
using Mutation = bool (*)(Lane &lane, Step &step);

bool is_proven(const Parts &parts) {
  return error_of<ScheduleError>([&] { verify(parts); }) == "no error";
}

/// Calls `use` with many copies of each generator's small schedules, and a random step of each.
template <class Use> void for_random_steps(Use use) {
  std::mt19937 random(2);
  const topo::Plan plan = plan_of(Wiring::mesh, 4);
  for (int round = 0; round < 12; ++round) {
    const Placement placement = scattered(2 + round, 1 + round % 3 * 2, 4, random);
    for (const Method *method : methods()) {
      for (const gpuccl_kind kind : scheduled_kinds) {
        const Task task{plan, placement, kind, round / 2, round % 2 == 1, 2};
        SCOPED_TRACE(describe(*method, task));
        const Parts original = all_parts(*method, task);
        for (int copy = 0; copy < 60 && !original.empty(); ++copy) {
          Parts parts = original;
          Schedule &part = parts[random() % parts.size()];
          Lane &lane = part.lanes[random() % part.lanes.size()];
          if (!lane.steps.empty()) {
            use(parts, lane, lane.steps[random() % lane.steps.size()], random);
          }
        }
      }
    }
  }
}

TEST(Mutants, AllFail) {
  constexpr std::array<Mutation, 11> mutations{
      [](Lane &, Step &step) { return std::exchange(step.reads, false); },
      [](Lane &, Step &step) { return std::exchange(step.writes, false); },
      [](Lane &, Step &step) { return step.sends = !step.sends, true; },
      [](Lane &, Step &step) { return step.receives = !step.receives, true; },
      [](Lane &, Step &step) { return step.accumulates = !step.accumulates, true; },
      [](Lane &, Step &step) { return step.awaited = !step.awaited, true; },
      [](Lane &, Step &step) { return ++step.source.index, step.reads; },
      [](Lane &, Step &step) { return ++step.target.index, step.writes; },
      [](Lane &, Step &step) { return ++step.count, step.writes || step.sends; },
      [](Lane &lane, Step &step) { return ++lane.to.lane, step.sends; },
      [](Lane &lane, Step &step) {
        const bool moves = step.writes || step.sends;
        lane.steps.erase(lane.steps.begin() + (&step - lane.steps.data()));
        return moves;
      }};
  int mutants = 0;
  for_random_steps([&](Parts &parts, Lane &lane, Step &step, std::mt19937 &random) {
    const size_t index = random() % mutations.size();
    // In those, a copy of a chunk too many into scratch may do no harm.
    if (parts[0].shape.most_count == 1 && mutations.at(index)(lane, step)) {
      ++mutants;
      EXPECT_FALSE(is_proven(parts)) << "mutation " << index;
    }
  });
  EXPECT_GT(mutants, 5000);
}

/// These may do no harm, so the verifier is judged by running those that it lets through.
TEST(Mutants, ThatPassComputeTheCollectiveInAnyOrder) {
  constexpr std::array<Mutation, 5> mutations{
      [](Lane &, Step &step) { return std::exchange(step.after_lane, Step::no_lane) >= 0; },
      [](Lane &, Step &step) { return !std::exchange(step.writes, true); },
      [](Lane &, Step &step) {
        return std::exchange(step.source.area, Area::output) != Area::output;
      },
      [](Lane &, Step &step) {
        return std::exchange(step.target.area, Area::input) != Area::input;
      },
      [](Lane &lane, Step &step) { return std::swap(step, lane.steps.back()), true; }};
  std::array<int, 2> verdicts{};
  for_random_steps([&](Parts &parts, Lane &lane, Step &step, std::mt19937 &random) {
    const size_t index = random() % mutations.size();
    if (!mutations.at(index)(lane, step)) {
      return;
    }
    for (Schedule &part : parts) {
      mark_awaited(part);
    }
    const bool proven = is_proven(parts);
    ++verdicts.at(int{proven});
    for (int run = 0; run < 3 && proven; ++run) {
      EXPECT_TRUE(computes_its_collective(parts, random)) << "mutation " << index;
    }
  });
  EXPECT_THAT(verdicts, testing::Each(testing::Gt(1000)));
}

} // namespace
} // namespace gpuccl::planner
