#include "plan/schedule/lane_writer.hpp"
#include "plan/schedule/verify.hpp"
#include "test/schedule/support.hpp"

namespace gpuccl::planner {
namespace {

using testing::HasSubstr;
using Parts = std::vector<Schedule>;

constexpr ChunkIndex in(uint32_t index) { return {Area::input, index}; }
constexpr ChunkIndex out(uint32_t index) { return {Area::output, index}; }
constexpr ChunkIndex scratch(uint32_t index) { return {Area::scratch, index}; }

/// Two ranks with the same steps, whose lanes are each joined both ways to their like.
Parts twins(gpuccl_kind kind, uint32_t chunks, bool in_place,
            const std::vector<std::vector<Step>> &lanes) {
  Parts parts(2);
  for (int rank = 0; rank < 2; ++rank) {
    parts[rank] = {{kind, 2, 0, in_place, chunks, 4, 2, 2}, rank, {}};
    for (int lane = 0; lane < std::ssize(lanes); ++lane) {
      parts[rank].lanes.push_back({{1 - rank, lane}, {1 - rank, lane}, 0, lanes[lane]});
    }
  }
  return parts;
}

Parts allreduce(uint32_t chunks, const std::vector<Step> &steps) {
  return twins(gpuccl_allreduce, chunks, false, {steps});
}

Step give(uint32_t chunk) { return Action().read(in(chunk)).send(); }
Step take(uint32_t chunk) { return Action().receive().read(in(chunk)).write(out(chunk)); }

Step after(int16_t lane, uint32_t index, Step step) {
  step.after_lane = lane;
  step.after_step = index;
  return step;
}

Step awaited(Step step) {
  step.awaited = true;
  return step;
}

std::string verdict(const Parts &parts) {
  return error_of<ScheduleError>([&] { verify(parts); });
}

TEST(Verifier, LetsTwoOperandsSwap) {
  const Proof proof = verify(allreduce(1, {give(0), take(0)}));
  EXPECT_TRUE(proof.same_bits);
  EXPECT_EQ(proof.hops, 1);
}

TEST(Verifier, ReportsWhenRanksGroupASumDifferently) {
  const Step pass = Action().receive().read(in(0)).send();
  Parts parts;
  for (int rank = 0; rank < 3; ++rank) {
    const Lane lane{{(rank + 1) % 3, 0}, {(rank + 2) % 3, 0}, 0, {give(0), pass, take(0)}};
    parts.push_back({{gpuccl_allreduce, 3}, rank, {lane}});
  }
  EXPECT_FALSE(verify(parts).same_bits);
}

TEST(Verifier, AllowsOnlyTheMessagesInFlight) {
  EXPECT_EQ(verdict(allreduce(2, {give(0), give(1), take(0), take(1)})), "no error");
  EXPECT_EQ(verdict(allreduce(3, {give(0), give(1), give(2), take(0), take(1), take(2)})),
            "rank 0, lane 0, step 2: a deadlock: it waits for a free slot from a lane that is "
            "stuck at rank 1, lane 0, step 2");
}

TEST(Verifier, FindsDeadlocks) {
  EXPECT_THAT(verdict(allreduce(1, {take(0), give(0)})),
              HasSubstr("rank 0, lane 0, step 0: a deadlock: it waits for a message"));
  EXPECT_THAT(verdict(twins(gpuccl_allreduce, 2, false,
                            {{after(1, 1, give(0)), awaited(take(0))},
                             {after(0, 1, give(1)), awaited(take(1))}})),
              HasSubstr("a deadlock: it waits for a step"));
}

TEST(Verifier, FindsRacesThatOnlyInPlaceHas) {
  EXPECT_EQ(verdict(allreduce(1, {give(0), take(0)})), "no error");
  const auto crossed = [](bool in_place, Step first, Step second) {
    Parts parts = twins(gpuccl_allreduce, 1, in_place, {{first}, {second}});
    for (Schedule &part : parts) {
      part.lanes[0] = {{1 - part.rank, 1}, {}, 0, {first}};
      part.lanes[1] = {{}, {1 - part.rank, 0}, 0, {second}};
    }
    return verdict(parts);
  };
  EXPECT_EQ(crossed(false, give(0), take(0)), "no error");
  EXPECT_THAT(crossed(true, give(0), take(0)),
              testing::MatchesRegex("rank ., lane 1, step 0: a race: it writes output chunk 0, "
                                    "which rank ., lane 0, step 0 may be reading"));
  EXPECT_EQ(crossed(true, awaited(give(0)), after(0, 0, take(0))), "no error");
}

TEST(Verifier, CountsMessagesAsOrder) {
  const auto round_trip = [](Step first) {
    Parts parts = twins(gpuccl_allreduce, 1, true, {});
    parts[0].lanes = {{{1, 0}, {}, 0, {first}},
                      {{}, {1, 0}, 0, {Action().receive().write(out(0))}}};
    parts[1].lanes = {{{0, 1}, {0, 0}, 0, {Action().receive().read(in(0)).write(out(0)).send()}}};
    return verdict(parts);
  };
  EXPECT_EQ(round_trip(give(0)), "no error");
  // The message may overtake the write of the step that sends it.
  EXPECT_THAT(round_trip(Action().read(in(0)).write(out(0)).send()), HasSubstr("a race"));
}

TEST(Verifier, FindsWrongResults) {
  const Step keep = Action().receive().write(out(0));
  EXPECT_EQ(verdict(allreduce(1, {give(0), keep})),
            "rank 0, lane 0, step 1: output chunk 0 ends up without rank 0's input");
  EXPECT_EQ(verdict(allreduce(2, {give(0), take(0)})), "rank 0: output chunk 1 is never written");
  Step doubled = Action().read(in(0)).write(out(0));
  const Step copy = doubled;
  doubled.accumulates = true;
  EXPECT_THAT(verdict(allreduce(1, {copy, doubled})), HasSubstr("rank 0's input once too often"));
  EXPECT_THAT(verdict(allreduce(1, {give(0), take(0), doubled})),
              HasSubstr("step 2: it counts some rank's input twice"));
  EXPECT_THAT(verdict(allreduce(2, {give(0), take(1)})),
              HasSubstr("it reduces input chunk 0 with input chunk 1"));
  EXPECT_THAT(verdict(twins(gpuccl_alltoall, 1, false, {{give(1), keep}})),
              HasSubstr("ends up with other data than input chunk 0"));
}

TEST(Verifier, KeepsPartsApartSinceTheLastAreShort) {
  const auto through = [](ChunkIndex store) {
    return verdict(allreduce(2, {Action().read(in(0)).write(store), Action().read(store).send(),
                                 take(0), give(1), take(1)}));
  };
  EXPECT_EQ(through(scratch(1)), "no error");
  EXPECT_THAT(through(out(1)), HasSubstr("step 0: it writes part 0 of a block to output chunk 1"));
}

TEST(Verifier, GuardsMemory) {
  const auto with = [](Step step) { return verdict(allreduce(3, {step})); };
  EXPECT_THAT(with(Action().read(scratch(0)).write(out(0))), HasSubstr("before any write"));
  EXPECT_THAT(with(Action().read(out(1)).write(scratch(0))), HasSubstr("before any write"));
  EXPECT_THAT(with(Action().read(in(0)).write(in(0))), HasSubstr("the input must stay"));
  EXPECT_THAT(with(Action(2).read(in(2)).write(out(0))), HasSubstr("out of bounds"));
  EXPECT_THAT(with(Action(2).read(in(0)).write(scratch(1))), HasSubstr("out of bounds"));
  EXPECT_THAT(with(Action(2).read(in(UINT32_MAX)).write(out(0))), HasSubstr("out of bounds"));
  EXPECT_THAT(with(Action(2).read(out(0)).write(out(1))), HasSubstr("partly overlap"));
  EXPECT_THAT(with(Action(3).read(in(0)).write(out(0))), HasSubstr("is not from 1 to 2"));
  EXPECT_THAT(with(Action().write(out(0))), HasSubstr("no operand"));
  EXPECT_THAT(with(Action().read(in(0))), HasSubstr("goes nowhere"));
}

TEST(Verifier, ChecksTheForm) {
  const auto changed = [](auto change) {
    Parts parts = twins(gpuccl_allreduce, 2, false, {{give(0), take(0)}, {give(1), take(1)}});
    change(parts[1], parts[1].lanes[0]);
    return verdict(parts);
  };
  using Part = Schedule;
  EXPECT_EQ(changed([](Part &, Lane &) {}), "no error");
  EXPECT_THAT(changed([](Part &part, Lane &) { part.shape.root = 1; }), HasSubstr("another sch"));
  EXPECT_THAT(changed([](Part &part, Lane &) { part.lanes.resize(5); }), HasSubstr("4 lanes"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.to.lane = 1; }), HasSubstr("name it in turn"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.channel = 1; }), HasSubstr("another channel"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.to = {}; }), HasSubstr("no lane receives"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.steps.pop_back(); }),
              HasSubstr("rank 0, lane 0, step 0: rank 1 never receives this"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.steps[0].count = 2; }),
              HasSubstr("its count is not that of its sender, rank 1, lane 0, step 0"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.steps[0].awaited = true; }),
              HasSubstr("no step waits for it"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.steps[0].after_lane = 1; }),
              HasSubstr("rank 1, lane 1, step 0: a step waits for it, but it is not marked"));
  EXPECT_THAT(changed([](Part &, Lane &lane) { lane.steps[0].after_lane = 2; }),
              HasSubstr("no other lane's step"));
  EXPECT_THAT(verdict({}), HasSubstr("missing"));
}

} // namespace
} // namespace gpuccl::planner
