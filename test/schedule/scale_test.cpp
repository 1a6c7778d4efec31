// What a job would choose on 2 to 16,384 nodes of 8 H100s, laid out with no GPU.
#include "plan/algorithms/chooser.hpp"
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/cost_model.hpp"
#include "plan/schedule/schedule_layout.hpp"
#include "test/schedule/support.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <bit>
#include <gtest/gtest.h>
#include <set>

namespace gpuccl::planner {
namespace {

class Scale : public testing::TestWithParam<int> {
protected:
  struct Taken {
    const Method &method;
    Task task;
    bool large;
  };

  [[nodiscard]] size_t blocks_of(gpuccl_kind kind) const {
    return most_blocks(kind, placement_.ranks());
  }

  [[nodiscard]] Taken choose(gpuccl_kind kind, size_t bytes) const {
    const bool large = cost::vote_pays(bytes, blocks_of(kind));
    const Choice choice = (large ? by_links_ : by_map_)
                              .choose(kind, bytes, {.most_lanes = 1024})
                              .value_or(Choice{&fused_method});
    return {
        *choice.method, {large ? plan_ : map_, placement_, kind, 0, false, choice.channels}, large};
  }

  static size_t peers_of(const Schedule &part) {
    std::set<int> peers;
    for (const Lane &lane : part.lanes) {
      peers.insert({lane.to.rank, lane.from.rank});
    }
    peers.erase(LaneAddress::no_rank);
    return peers.size();
  }

  static bool is_all_pairs(gpuccl_kind kind) {
    return kind == gpuccl_alltoall || kind == gpuccl_gather || kind == gpuccl_scatter;
  }

  const topo::Plan plan_ = topo::plan_node(topo::read_machine(own_machine("8xh100.xml")), true);
  const topo::Plan map_ = topo::plan_by_map(plan_.gpus);
  const Placement placement_ = Placement::regular(GetParam(), plan_.gpus);
  const Chooser by_links_{plan_, placement_};
  const Chooser by_map_{map_, placement_};
  const size_t log_ranks_ = std::bit_width(static_cast<unsigned>(placement_.ranks() - 1));
};

INSTANTIATE_TEST_SUITE_P(Nodes, Scale, testing::Values(2, 3, 16, 100, 342, 512, 1025, 16384),
                         testing::PrintToStringParamName());

TEST_P(Scale, EveryChoiceFitsItsMemoryAndHoldsFewConnections) {
  for (const gpuccl_kind kind : scheduled_kinds) {
    std::set<std::pair<const Method *, int>> seen;
    for (size_t bytes = 1; bytes * blocks_of(kind) <= 32768 * mib; bytes *= 4) {
      const auto [method, task, large] = choose(kind, bytes);
      SCOPED_TRACE(describe(method, task) + ", " + std::to_string(bytes) + " bytes");
      ASSERT_NE(method.write, nullptr);
      if (runs_as_exchange(method, task)) {
        continue;
      }
      const ScheduleShape bounds = method.effort(task).bounds();
      EXPECT_TRUE(ScheduleLayout::fits(bounds, large ? network_slots(most_network_room)
                                                     : proxied_slots(32)));
      if (!is_all_pairs(kind) && seen.emplace(&method, task.channels).second) {
        const Schedule part = generate(method, task, placement_.ranks() / 2).value_or(Schedule{});
        EXPECT_FALSE(part.lanes.empty());
        EXPECT_LE(peers_of(part), 2 * log_ranks_ + plan_.gpus);
      }
    }
  }
}

TEST_P(Scale, ASmallCallTakesLogarithmicSteps) {
  for (const gpuccl_kind kind : scheduled_kinds) {
    const auto [method, task, large] = choose(kind, 4);
    EXPECT_LE(method.effort(task).network_hops, 2 * log_ranks_) << describe(method, task);
  }
}

TEST_P(Scale, TheRootOfASmallGatherOrScatterHoldsFewConnections) {
  // A message to each of so many costs less than the hops of a tree.
  constexpr size_t few = 31;
  for (const gpuccl_kind kind : {gpuccl_gather, gpuccl_scatter}) {
    for (const size_t bytes : {4, 1024}) {
      const auto [method, task, large] = choose(kind, bytes);
      const Schedule part = generate(method, task, task.root).value_or(Schedule{});
      EXPECT_FALSE(part.lanes.empty());
      EXPECT_LE(peers_of(part), few) << describe(method, task) << ", " << bytes << " bytes";
    }
  }
}

TEST_P(Scale, ALongAllreduceOrBcastIsPlannedToKeepAllNicsBusy) {
  constexpr size_t bytes = 8192 * mib;
  constexpr double nic_bytes_per_us = 50e3;
  for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_bcast}) {
    const double crossings = kind == gpuccl_allreduce ? 2 - 2.0 / GetParam() : 1;
    const double least_us = crossings * bytes / plan_.gpus / nic_bytes_per_us;
    const Choice choice = by_links_.choose(kind, bytes, {.most_lanes = 1024}).value_or(Choice{});
    EXPECT_THAT(choice.microseconds,
                testing::AllOf(testing::Gt(least_us), testing::Lt(2.2 * least_us)))
        << name_of(kind);
  }
}

TEST_P(Scale, NoMessageOfALargeCallIsShortUnlessItsBlockIs) {
  for (const gpuccl_kind kind : scheduled_kinds) {
    for (const size_t buffer_bytes : {1024 * mib, 8192 * mib}) {
      const size_t bytes = buffer_bytes / blocks_of(kind);
      const auto [method, task, large] = choose(kind, bytes);
      const ScheduleShape shape = generate(method, task, 1).value_or(Schedule{}).shape;
      const size_t message =
          runs_as_exchange(method, task)
              ? cost::most_network_message_bytes
              : shape.most_count *
                    ScheduleLayout(shape, network_slots(most_network_room), bytes).slice_bytes;
      EXPECT_GE(message, std::min(bytes, cost::least_network_message_bytes))
          << describe(method, task) << ", " << bytes << " bytes";
    }
  }
}

} // namespace
} // namespace gpuccl::planner
