#include "plan/schedule/buffers.hpp"
#include "plan/schedule/verify.hpp"
#include "test/schedule/support.hpp"

#include <map>

namespace gpuccl::planner {
namespace {

using Volumes = std::map<std::pair<int, int>, double>;

/// By GPU at each end, as Traffic counts it.
Volumes real_volumes(const std::vector<Schedule> &parts, const Placement &placement, int node) {
  const auto end = [&](int rank) {
    return placement.seat(rank).node == node ? placement.seat(rank).gpu : Flow::network;
  };
  Volumes volumes;
  for (const Schedule &part : parts) {
    for (const Lane &lane : part.lanes) {
      if (lane.to.rank == LaneAddress::no_rank || end(part.rank) == end(lane.to.rank)) {
        continue;
      }
      double chunks = 0;
      for (const Step &step : lane.steps) {
        chunks += step.sends ? step.count : 0;
      }
      if (chunks > 0) {
        volumes[{end(part.rank), end(lane.to.rank)}] += chunks / part.shape.block_chunks;
      }
    }
  }
  return volumes;
}

void check_traffic(const Method &method, const Task &task, const std::vector<Schedule> &parts) {
  for (const int node : {0, task.placement.nodes() / 2, task.placement.nodes() - 1}) {
    Traffic traffic(task.placement, node);
    method.add_traffic(task, traffic);
    Volumes difference = real_volumes(parts, task.placement, node);
    for (const Flow &flow : traffic.flows()) {
      difference[{flow.from, flow.to}] -= flow.blocks;
    }
    for (const auto &[ends, blocks] : difference) {
      ASSERT_NEAR(blocks, 0, 1e-6)
          << "node " << node << ", " << ends.first << " to " << ends.second;
    }
  }
}

void check_lane(const Effort &effort, const Placement &placement, const Schedule &part,
                size_t index) {
  const Lane &lane = part.lanes[index];
  const bool crosses = lane.to.rank != LaneAddress::no_rank &&
                       placement.seat(lane.to.rank).node != placement.seat(part.rank).node;
  ASSERT_TRUE(!crosses || effort.network_lanes == 0 || index < effort.network_lanes);
  size_t chunks = 0;
  for (const Step &step : lane.steps) {
    chunks += step.writes || step.sends ? step.count : 0;
    ASSERT_TRUE(!step.sends || crosses || effort.linked_count == 0 ||
                step.count <= effort.linked_count);
  }
  ASSERT_LE(chunks, size_t{effort.count} * effort.steps);
}

void check_effort(const Effort &effort, const Placement &placement,
                  const std::vector<Schedule> &parts, const Proof &proof) {
  const ScheduleShape &shape = parts[0].shape;
  ASSERT_LE(shape.most_lanes, effort.lanes);
  // In place, a step may also wait for the one that reads what it overwrites.
  ASSERT_LE(proof.hops, effort.hops * (shape.in_place ? 2 : 1));
  ASSERT_LE(1.0 * shape.most_count / shape.block_chunks, effort.step_blocks + 1e-9);
  for (const Schedule &part : parts) {
    for (size_t lane = 0; lane < part.lanes.size(); ++lane) {
      check_lane(effort, placement, part, lane);
    }
  }
}

/// Returns whether the method took the task.
bool check(const Method &method, const Task &task) {
  SCOPED_TRACE(describe(method, task));
  const std::vector<Schedule> parts = all_parts(method, task);
  if (parts.empty()) {
    return false;
  }
  Proof proof;
  EXPECT_NO_THROW(proof = verify(parts));
  EXPECT_TRUE(proof.same_bits);
  check_effort(method.effort(task), task.placement, parts, proof);
  check_traffic(method, task, parts);
  return true;
}

std::vector<const Method *> generators() {
  std::vector<const Method *> found;
  std::ranges::copy_if(methods(), std::back_inserter(found),
                       [](const Method *method) { return method->write != nullptr; });
  return found;
}

class Generator : public testing::TestWithParam<const Method *> {
protected:
  /// Every collective, from a random root. Returns how many the method took.
  int check_all(const Placement &placement, int channels, bool in_place) {
    int taken = 0;
    for (const gpuccl_kind kind : scheduled_kinds) {
      const int root = static_cast<int>(random_() % placement.ranks());
      taken +=
          !HasFailure() && check(*GetParam(), {plan_, placement, kind, root, in_place, channels});
    }
    return taken;
  }

  static bool only_across_nodes() {
    return GetParam() == &doubling_method || GetParam() == &rails_method ||
           GetParam() == &rail_tree_method || GetParam() == &gathered_method;
  }

  static int most_on_one_node() { return GetParam() == &forest_method ? 32 : 128; }

  topo::Plan plan_ = plan_of(Wiring::mesh, 8);
  std::mt19937 random_{1};
};

INSTANTIATE_TEST_SUITE_P(Each, Generator, testing::ValuesIn(generators()),
                         [](const auto &info) { return std::string(info.param->name); });

TEST_P(Generator, IsProvenFor1To64Ranks) {
  for (int ranks = 1; ranks <= 64; ++ranks) {
    for (const bool in_place : {false, true}) {
      const int channels = 1 + static_cast<int>(random_() % 4);
      const int on_one = check_all(scattered(ranks, 1, 8, random_), channels, in_place);
      const Placement spread =
          scattered(ranks, 2 + static_cast<int>(random_() % ranks), 8, random_);
      const int on_several = check_all(spread, channels, in_place);
      ASSERT_TRUE(on_one + on_several > 0 || (only_across_nodes() && spread.nodes() == 1) ||
                  ranks > most_on_one_node());
    }
  }
}

TEST_P(Generator, IsProvenForAnyNumberOfChannels) {
  for (int channels = 1; channels <= most_channels; ++channels) {
    const int on_one =
        check_all(Placement::regular(1, 2 + channels % 7), channels, channels % 2 == 0);
    const int on_several = check_all(Placement::regular(2 + channels % 4, 1 + channels % 3),
                                     channels, channels % 2 == 1);
    ASSERT_GT(only_across_nodes() ? on_several : on_one, 0);
  }
}

TEST_P(Generator, IsProvenForSamplesUpTo1024Ranks) {
  const int on_one = check_all(scattered(most_on_one_node(), 1, 8, random_), 2, true);
  const int on_several = check_all(scattered(333, 37, 8, random_), 2, true);
  ASSERT_GT(only_across_nodes() ? on_several : on_one, 0);
  // Beyond this the verifier gives up on the many chunks of rails.
  check_all(Placement::regular(GetParam() == &rails_method ? 32 : 128, 8), 1, false);
}

TEST(Generators, TakeWhatTheManualSays) {
  const topo::Plan plan = plan_of(Wiring::mesh, 4);
  const auto taken = [&](const Method &method, int nodes) {
    const Placement placement = Placement::regular(nodes, 4);
    std::string names;
    for (int kind = 0; kind < gpuccl_kinds; ++kind) {
      if (generate(method, {plan, placement, static_cast<gpuccl_kind>(kind)}, 0)) {
        names += std::string(name_of(static_cast<gpuccl_kind>(kind))) + ' ';
      }
    }
    return names;
  };
  EXPECT_EQ(taken(ring_method, 3),
            "allgather allreduce bcast exscan reduce reduce_scatter_block scan ");
  EXPECT_EQ(taken(tree_method, 3), "allgather allreduce bcast reduce reduce_scatter_block ");
  EXPECT_EQ(taken(pairwise_method, 3), "alltoall gather scatter ");
  EXPECT_EQ(taken(pivot_method, 1), "alltoall ");
  EXPECT_EQ(taken(pivot_method, 3), "");
  EXPECT_EQ(taken(doubling_method, 3),
            "allgather allreduce bcast exscan gather reduce reduce_scatter_block scan scatter ");
  EXPECT_EQ(taken(rails_method, 3), "allgather allreduce reduce_scatter_block ");
  EXPECT_EQ(taken(rail_tree_method, 3), "bcast ");
  EXPECT_EQ(taken(rail_tree_method, 4), "allreduce bcast ");
  EXPECT_EQ(taken(gathered_method, 3), "alltoall ");
  EXPECT_EQ(taken(forest_method, 1),
            "allgather allreduce alltoall bcast gather reduce reduce_scatter_block scatter ");
  EXPECT_EQ(taken(forest_method, 3), "");
  EXPECT_EQ(taken(direct_method, 1), "");
}

TEST(Generators, RefuseATaskThatContradictsItself) {
  const topo::Plan plan = plan_of(Wiring::mesh, 4);
  const Placement placement = Placement::regular(1, 4);
  using Invalid = std::invalid_argument;
  EXPECT_THROW(generate(ring_method, {plan, Placement::regular(1, 5)}, 0), Invalid);
  EXPECT_THROW(generate(ring_method, {plan, placement, gpuccl_bcast, 4}, 0), Invalid);
  EXPECT_THROW(generate(ring_method, {plan, placement, gpuccl_bcast, 0, false, 0}, 0), Invalid);
  EXPECT_THROW(generate(ring_method, {plan, placement, gpuccl_bcast, 0, false, 65}, 0), Invalid);
  EXPECT_THROW(Placement({}), Invalid);
}

TEST(Generators, KnowTheirDepthExactlyOnRegularMachines) {
  const topo::Plan plan = plan_of(Wiring::mesh, 8);
  for (const int nodes : {1, 2, 5, 8}) {
    const Placement placement = Placement::regular(nodes, 8);
    for (const Method *method : generators()) {
      for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_alltoall}) {
        const Task task{plan, placement, kind, 0, false, 2};
        // Where some nodes sit out the swaps, few of doubling's chains have its full length.
        if (suits(*method, task) && (method != &doubling_method || nodes != 5)) {
          EXPECT_EQ(verify(all_parts(*method, task)).hops, method->effort(task).hops)
              << describe(*method, task);
        }
      }
    }
  }
}

TEST(Ring, AllreduceIsOneLaneOfFusedStepsForEachChannel) {
  const topo::Plan plan = plan_of(Wiring::mesh, 8);
  const Placement placement = Placement::regular(1, 8);
  for (const Schedule &part :
       all_parts(ring_method, {plan, placement, gpuccl_allreduce, 0, false, 24})) {
    EXPECT_EQ(part.shape.most_scratch_chunks, 0);
    EXPECT_THAT(part.lanes, testing::SizeIs(24));
    EXPECT_THAT(part.lanes, testing::Each(testing::Field(&Lane::steps, testing::SizeIs(15))));
  }
}

TEST(Generators, KeepRingsAndRailsOnTheirRail) {
  const topo::Plan plan = plan_of(Wiring::mesh, 8);
  const Placement placement = Placement::regular(4, 8);
  for (const Method *method : {&ring_method, &rails_method}) {
    size_t crossings = 0;
    for (const Schedule &part :
         all_parts(*method, {plan, placement, gpuccl_allgather, 0, false, 8})) {
      for (const Lane &lane : part.lanes) {
        const Seat from = placement.seat(part.rank);
        if (const Seat to = placement.seat(lane.to.rank); to.node != from.node) {
          EXPECT_EQ(to.gpu, from.gpu) << method->name;
          ++crossings;
        }
      }
    }
    EXPECT_GE(crossings, 4U * 8);
  }
}

TEST(Doubling, IsProvenWhereARoundTakesSeveralLanes) {
  const topo::Plan plan = plan_of(Wiring::mesh, 8);
  const Placement placement = Placement::regular(385, 8);
  for (const gpuccl_kind kind : {gpuccl_allgather, gpuccl_reduce_scatter_block}) {
    const std::vector<Schedule> parts = all_parts(doubling_method, {plan, placement, kind});
    EXPECT_EQ(parts.at(0).lanes.size(), 13U);
    EXPECT_EQ(verify(parts).hops, 12U);
  }
  for (const gpuccl_kind kind : {gpuccl_gather, gpuccl_scatter}) {
    for (const int root : {5, 3079}) {
      EXPECT_TRUE(check(doubling_method, {plan, placement, kind, root}));
    }
  }
}

TEST(Pivot, UsesOnlyTheRingsLinks) {
  const topo::Plan plan = plan_of(Wiring::circle, 7);
  const Placement placement = Placement::regular(1, 7);
  for (const Schedule &part : all_parts(pivot_method, {plan, placement, gpuccl_alltoall})) {
    for (const Lane &lane : part.lanes) {
      EXPECT_EQ(plan.path(part.rank, lane.to.rank).kind, topo::PathClass::linked);
    }
  }
}

TEST(Forest, IsProvenWhereItMustRelay) {
  for (int gpus = 4; gpus <= 9; ++gpus) {
    const topo::Plan plan = plan_of(Wiring::circle, gpus);
    const Placement placement = Placement::regular(1, gpus);
    for (const gpuccl_kind kind : scheduled_kinds) {
      for (const bool in_place : {false, true}) {
        EXPECT_EQ(check(forest_method, {plan, placement, kind, gpus / 2, in_place, 3 * gpus}),
                  !is_prefix(kind));
      }
    }
  }
}

TEST(Generators, BuildOneRanksPartOf16384Nodes) {
  const topo::Plan plan = plan_of(Wiring::mesh, 8);
  const Placement placement = Placement::regular(16384, 8);
  const auto lanes = [&](const Method &method, gpuccl_kind kind, int channels, bool in_place) {
    const auto part = generate(method, {plan, placement, kind, 0, in_place, channels}, 70001);
    return part ? part->lanes.size() : 0;
  };
  EXPECT_THAT(lanes(tree_method, gpuccl_allreduce, 16, true),
              testing::AllOf(testing::Ge(32), testing::Le(64)));
  EXPECT_EQ(lanes(ring_method, gpuccl_allreduce, 4, true), 4);
  EXPECT_EQ(lanes(ring_method, gpuccl_allreduce, 64, true), 0);
  EXPECT_EQ(lanes(pairwise_method, gpuccl_alltoall, 8, false), placement.ranks());
  EXPECT_EQ(lanes(pairwise_method, gpuccl_alltoall, 8, true), 0);
}

} // namespace
} // namespace gpuccl::planner
