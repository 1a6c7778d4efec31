#include "plan/algorithms/chooser.hpp"
#include "test/schedule/support.hpp"

namespace gpuccl::planner {
namespace {

constexpr size_t gib = size_t{1} << 30;

std::string_view chosen(const Chooser &chooser, gpuccl_kind kind, size_t bytes,
                        const Allowed &allowed = {}) {
  const std::optional<Choice> choice = chooser.choose(kind, bytes, allowed);
  return choice ? choice->method->name : "none";
}

/// Of one block.
double gbps(const Chooser &chooser, gpuccl_kind kind, const Allowed &allowed) {
  return 16.0 * gib / 1000 /
         chooser.choose(kind, 16 * gib, allowed).value_or(Choice{}).microseconds;
}

TEST(Model, TakesDirectOnAFullMeshAndFusedOnOneGpu) {
  const topo::Plan plan = plan_of(Wiring::mesh, 7);
  const Chooser mesh(plan, Placement::regular(1, 7));
  const Chooser one_gpu(plan, Placement(std::vector<Seat>(5, {0, 3})));
  for (size_t bytes = 1; bytes <= gib; bytes *= 4) {
    for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_alltoall, gpuccl_allgather}) {
      EXPECT_EQ(chosen(mesh, kind, bytes), "direct") << bytes;
      EXPECT_EQ(chosen(one_gpu, kind, bytes), "fused") << bytes;
    }
  }
}

TEST(Model, LeavesALongAllreduceThroughTheArenaToTheRing) {
  const Chooser pair(plan_of(Wiring::mesh, 2), Placement::regular(1, 2));
  EXPECT_EQ(chosen(pair, gpuccl_allreduce, 1 << 16, {.mapped = false}), "direct");
  EXPECT_EQ(chosen(pair, gpuccl_allreduce, gib, {.mapped = false}), "ring");
}

TEST(Model, IsSlowToGiveRanksThatShareAGpuAKernelEach) {
  const Chooser pairs(plan_of(Wiring::mesh, 4), Placement({{0, 1}, {0, 2}, {0, 1}, {0, 2}}));
  // Although a chain would cross the link with half the bytes.
  EXPECT_EQ(chosen(pairs, gpuccl_allreduce, 64 << 20), "direct");
}

TEST(Model, AvoidsASharedLinkOnceBytesMatter) {
  const Chooser chooser(plan_of(Wiring::circle, 8), Placement::regular(1, 8));
  EXPECT_EQ(chosen(chooser, gpuccl_alltoall, 8), "direct");
  EXPECT_EQ(chosen(chooser, gpuccl_alltoall, 1 << 20), "pivot");
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, 8), "direct");
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, gib), "ring");
}

TEST(Model, TakesAForestOnAStreamOnlyWithBlocksForIt) {
  const Chooser chooser(plan_of(Wiring::circle, 8), Placement::regular(1, 8));
  EXPECT_EQ(chosen(chooser, gpuccl_scatter, gib, {.spinning_blocks = 26}), "forest");
  EXPECT_NE(chosen(chooser, gpuccl_scatter, gib, {.spinning_blocks = 1}), "forest");
}

TEST(Model, CountsEveryFlowOnALink) {
  const Chooser chooser(plan_of(Wiring::circle, 8), Placement::regular(1, 8));
  // 40 pairs share 10 GB/s. Each link of the circle carries 8 blocks, or 1.75 of half a block.
  EXPECT_NEAR(gbps(chooser, gpuccl_alltoall, {.only = &pairwise_method}), 10.0 / 40, 0.001);
  EXPECT_NEAR(gbps(chooser, gpuccl_alltoall, {.only = &pivot_method}), 50.0 / 8, 0.01);
  EXPECT_NEAR(gbps(chooser, gpuccl_allreduce, {.only = &ring_method}), 100 / 1.75, 0.1);
  EXPECT_NEAR(gbps(chooser, gpuccl_allreduce, {.only = &ring_method, .protocol = Protocol::ll}),
              50 / 1.75, 0.1);
}

TEST(Model, NeedsEveryPairWithinReachForDirect) {
  topo::Plan plan = plan_of(Wiring::mesh, 4);
  plan.unrelayed_paths[3][1].peer_writes = false;
  const Allowed direct{.only = &direct_method};
  EXPECT_EQ(chosen(Chooser(plan, Placement::regular(1, 4)), gpuccl_bcast, 8, direct), "none");
  EXPECT_EQ(chosen(Chooser(plan, Placement::regular(1, 3)), gpuccl_bcast, 8, direct), "direct");
  EXPECT_EQ(chosen(Chooser(plan, Placement::regular(2, 3)), gpuccl_bcast, 8, direct), "none");
}

TEST(Model, MovesFromLlToSimpleAndToMoreChannels) {
  for (const bool whole_lines : {false, true}) {
    topo::Plan plan = plan_of(Wiring::mesh, 8);
    plan.abilities.whole_lines = whole_lines;
    const Chooser chooser(plan, Placement::regular(1, 8));
    std::string protocols;
    std::vector<int> channels;
    for (size_t bytes = 8; bytes <= 16 * gib; bytes *= 2) {
      const Choice choice =
          chooser.choose(gpuccl_allreduce, bytes, {.only = &ring_method}).value_or(Choice{});
      const std::string name = ' ' + std::string(name_of(choice.protocol));
      protocols += protocols.ends_with(name) ? "" : name;
      channels.push_back(choice.channels);
    }
    EXPECT_EQ(protocols, whole_lines ? " ll ll128 simple" : " ll simple");
    EXPECT_EQ(channels.front(), 1);
    EXPECT_GE(channels.back(), 8);
  }
}

TEST(Model, TakesLogarithmicStepsAcrossManyNodes) {
  const Chooser chooser(plan_of(Wiring::mesh, 8), Placement::regular(16384, 8));
  for (const gpuccl_kind kind :
       {gpuccl_allreduce, gpuccl_bcast, gpuccl_reduce, gpuccl_gather, gpuccl_scatter}) {
    EXPECT_EQ(chosen(chooser, kind, 8), "doubling");
  }
  EXPECT_EQ(chosen(chooser, gpuccl_gather, mib), "pairwise");
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, gib), "rail_tree");
  EXPECT_EQ(chosen(chooser, gpuccl_alltoall, 1024), "pairwise");
  EXPECT_EQ(chosen(chooser, gpuccl_alltoall, 1024, {.in_place = true}), "pairwise");
}

TEST(Model, StaysWithinWhatIsAllowed) {
  const Chooser chooser(plan_of(Wiring::circle, 8), Placement::regular(1, 8));
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, gib, {.rank_order = true}), "direct");
  EXPECT_EQ(chosen(chooser, gpuccl_allgather, gib, {.rank_order = true}), "ring");
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, gib, {.only = &pivot_method}), "none");
  EXPECT_EQ(chosen(chooser, gpuccl_alltoallv, gib), "none");
  EXPECT_EQ(chosen(chooser, gpuccl_bcast, 8, {.only = &ring_method, .protocol = Protocol::ll128}),
            "none");
  EXPECT_THAT(chooser.candidates(gpuccl_allreduce, gib, {.most_lanes = 3}),
              testing::Each(testing::Field(&Choice::channels, testing::Le(3))));
}

TEST(Model, ChargesForTheArena) {
  const Chooser chooser(plan_of(Wiring::mesh, 2), Placement(std::vector<Seat>(2)));
  EXPECT_GT(gbps(chooser, gpuccl_allreduce, {.only = &fused_method}),
            2 * gbps(chooser, gpuccl_allreduce, {.only = &fused_method, .mapped = false}));
}

TEST(Model, OffersOnlyWhatCanBeBuilt) {
  std::mt19937 random(5);
  const topo::Plan plan = plan_of(Wiring::circle, 6);
  for (int ranks = 1; ranks <= 12; ++ranks) {
    const Placement placement = scattered(ranks, 1 + ranks % 3, 6, random);
    const Chooser chooser(plan, placement);
    for (const gpuccl_kind kind : scheduled_kinds) {
      const size_t bytes = random() % (1 << 24);
      const std::vector<Choice> candidates = chooser.candidates(kind, bytes);
      ASSERT_FALSE(candidates.empty());
      EXPECT_EQ(chooser.choose(kind, bytes), candidates.front());
      for (const Choice &choice : candidates) {
        EXPECT_TRUE(suits(*choice.method, {plan, placement, kind, 0, false, choice.channels}));
        EXPECT_TRUE(std::isfinite(choice.microseconds) && choice.microseconds > 0);
      }
    }
  }
}

TEST(Model, FollowsMeasurementsWhereTheyApply) {
  const Choice tree{&tree_method, Protocol::ll, 5, 42, true};
  const Choice unsafe{&ring_method, Protocol::ll128, 2, 7, true};
  const std::vector<Tuned> tuned{{"here", gpuccl_allreduce, 4, 100, 200, tree},
                                 {"here", gpuccl_alltoall, 4, 0, 999, tree},
                                 {"here", gpuccl_allreduce, 4, 201, 999, unsafe}};
  const Chooser chooser(plan_of(Wiring::mesh, 4), Placement::regular(1, 4), tuned);
  EXPECT_EQ(chooser.choose(gpuccl_allreduce, 100), tree);
  EXPECT_EQ(chooser.choose(gpuccl_allreduce, 200), tree);
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, 99), "direct");
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, 201), "direct");
  EXPECT_EQ(chosen(chooser, gpuccl_alltoall, 100), "direct");
  EXPECT_EQ(chosen(chooser, gpuccl_allreduce, 100, {.rank_order = true}), "direct");
}

} // namespace
} // namespace gpuccl::planner
