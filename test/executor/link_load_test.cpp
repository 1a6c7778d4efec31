// How what a job picks for a long call loads the links of real machines.
#include "plan/algorithms/stream_round.hpp"
#include "plan/planner.hpp"
#include "plan/schedule/cost_model.hpp"
#include "plan/schedule/schedule_layout.hpp"
#include "test/executor/least_load.hpp"
#include "test/public_data.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <gtest/gtest.h>
#include <numeric>

namespace gpuccl {
namespace {

constexpr size_t long_block_bytes = size_t{1} << 30;

/// From the legs that each rank's all-pairs kernel is given.
void add_round(const planner::Task &task, planner::Traffic &traffic) {
  const int ranks = task.placement.ranks();
  stream::DeviceTeam team{};
  team.lanes = 32;
  team.ranks = ranks;
  cost::shape_team(team, cost::inbox_room(0), false);
  char *const nowhere = same_bits<char *>(uintptr_t{1} << 40);
  const std::vector<std::span<char>> blocks(ranks, {nowhere, long_block_bytes});
  for (; team.rank < ranks; ++team.rank) {
    const planner::Cells cells({task.kind, ranks, task.root}, team.rank);
    std::vector<stream::Leg> legs(ranks);
    const stream::Round round =
        stream::write_round({task.kind,
                             task.root,
                             {},
                             std::span(blocks).first(cells.chunks(Area::input)),
                             std::span(blocks).first(cells.chunks(Area::output)),
                             {}},
                            team, legs);
    for (int peer = 0; peer < ranks; ++peer) {
      const uint64_t relayed =
          round.relays && (round.targets >> peer & 1) != 0 ? round.fold_bytes : 0;
      traffic.add(team.rank, peer,
                  static_cast<double>(legs[peer].from_bytes + relayed) / long_block_bytes);
    }
  }
}

/// From the messages of each rank's schedule.
void add_schedule(const planner::Method &method, const planner::Task &task, Protocol protocol,
                  planner::Traffic &traffic) {
  for (int rank = 0; rank < task.placement.ranks(); ++rank) {
    const Schedule part = planner::generate(method, task, rank).value_or(Schedule{});
    EXPECT_TRUE(ScheduleLayout::fits(part.shape, {protocol}));
    for (const Lane &lane : part.lanes) {
      for (const Step &step : lane.steps) {
        traffic.add(rank, lane.to.rank,
                    step.sends ? 1.0 * step.count / part.shape.block_chunks : 0);
      }
    }
  }
}

void expect_near_the_least(const topo::Plan &plan, const std::string &machine) {
  Arrangement arrangement{std::vector<uint64_t>(plan.gpus), {}};
  std::iota(arrangement.gpus.begin(), arrangement.gpus.end(), 0);
  Planner job(plan, arrangement, 0, "", nullptr, {});
  for (const gpuccl_kind kind :
       {gpuccl_allreduce, gpuccl_allgather, gpuccl_reduce_scatter_block, gpuccl_alltoall,
        gpuccl_bcast, gpuccl_reduce, gpuccl_gather, gpuccl_scatter}) {
    for (int root = 0; root < (planner::has_root(kind) ? plan.gpus : 1); ++root) {
      double busiest = 0;
      std::string names;
      // Plain calls, and those on a stream with a quarter of an MI250's multiprocessors.
      for (const auto &[mapped, blocks] : {std::pair{false, 0}, {true, 0}, {true, 26}}) {
        const Reduction sum{GPUCCL_ELEMENT_F32, GPUCCL_OPERATOR_SUM};
        const auto found =
            job.choose({kind, sum, long_block_bytes, root, false, mapped, blocks}, {});
        const planner::Task task{plan, job.placement, kind,
                                 root, false,         found ? found->channels : 1};
        planner::Traffic traffic(job.placement, 0);
        found ? add_schedule(*method_of(found->algorithm), task, found->protocol, traffic)
              : add_round(task, traffic);
        planner::Load load;
        load.include(plan, traffic);
        busiest = std::max(busiest, 1000 * load.us_per_byte);
        names += " " + std::string(name_of(found ? found->algorithm : Algorithm::direct));
      }
      const double least = least_load(plan, kind, root, busiest / 1.1);
      EXPECT_NEAR(busiest / least, 1.05, 0.0501)
          << machine << ": " << name_of(kind) << " with root " << root << " takes" << names;
    }
  }
}

/// Returns how many of the files there have several GPUs.
int expect_all_near_the_least(const std::filesystem::path &folder) {
  int machines = 0;
  for (const auto &file : std::filesystem::recursive_directory_iterator(folder)) {
    topo::Machine machine;
    try {
      machine = file.path().extension() == ".xml" ? topo::read_machine(file.path()) : machine;
    } catch (const FileError &) {
      continue; // A schedule.
    }
    if (machine.gpus.size() > 1) {
      expect_near_the_least(topo::plan_node(machine, false), file.path().filename());
      ++machines;
    }
  }
  return machines;
}

TEST(BusiestLink, IsWithinATenthOfTheLeastOnTheProjectsMachines) {
  EXPECT_GE(expect_all_near_the_least(GPUCCL_SOURCE_DIRECTORY "/test/topo/machines"), 4);
  EXPECT_GE(expect_all_near_the_least(GPUCCL_SOURCE_DIRECTORY "/test/job/machines"), 1);
}

TEST(BusiestLink, IsWithinATenthOfTheLeastOnRealMachines) {
  if (!exists(real_data())) {
    GTEST_SKIP() << "needs test/data, or a folder in GPUCCL_TEST_DATA";
  }
  EXPECT_GE(expect_all_near_the_least(real_data()), 60);
}

} // namespace
} // namespace gpuccl
