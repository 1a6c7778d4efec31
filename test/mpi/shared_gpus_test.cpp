// Ranks that share GPUs, across nodes.
#include "api/gpuccl.h"
#include "test/mpi/spreads.hpp"

#include <gmock/gmock.h>
#include <list>

namespace {

using testing::ContainsRegex;

class SharedGpus : public testing::Test {
protected:
  void SetUp() override { NEEDS(world_size() >= 3, "needs three ranks"); }

  /// With 8 ranks, also two GPUs on each node.
  static std::vector<Parameters> layouts() {
    std::vector<Parameters> all{{{"layout", "2x1"}}};
    if (world_size() >= 8) {
      all.push_back({{"layout", "2x2"}});
    }
    return all;
  }
  static constexpr std::array kinds{gpuccl_allreduce, gpuccl_reduce, gpuccl_bcast, gpuccl_allgather,
                                    gpuccl_reduce_scatter_block};
};

TEST_F(SharedGpus, KeepFusedAndOnlyTheirLeadersCross) {
  NEEDS(world_size() % 4 == 0, "runs with four ranks or eight");
  for (const Parameters &layout : layouts()) {
    const Group group(layout);
    const bool leads = world_rank() % (world_size() / (layout.at("layout") == "2x1" ? 2 : 4)) == 0;
    for (const size_t count : {5, 140001}) {
      for (const gpuccl_kind kind : kinds) {
        if (count == 5 && (kind == gpuccl_reduce || kind == gpuccl_bcast)) {
          continue;
        }
        Spec spec = spec_of(kind, count);
        spec.form = static_cast<Form>(spec.seed % 3);
        spec.in_place = spec.seed % 2 == 0;
        spec.root = static_cast<int>(spec.seed);
        Trial trial(spec, group.ranks);
        Group::expect(trial); // The first sets up, and has nothing mapped.
        trial.refill();
        const uint64_t launched = launches();
        const uint64_t sent = controls()->count("network_bytes");
        Group::expect(trial);
        SCOPED_TRACE(describe(spec));
        // Pretended nodes take turns on one GPU, which copy engines spare a small call.
        const bool by_engines = count == 5 && device().facts().time_sliced;
        const std::string first = by_engines ? "^direct" : "^fused";
        EXPECT_THAT(last_path(), ContainsRegex(first + (leads ? "[+][a-z_]+ " : " ")));
        EXPECT_EQ(last_call_used("copy-engine"), by_engines);
        // A large call's vote is all that the others send.
        EXPECT_TRUE((leads && !by_engines) || launches() == launched);
        EXPECT_TRUE(leads || controls()->count("network_bytes") - sent < (count == 5 ? 1 : kib));
      }
    }
  }
}

TEST_F(SharedGpus, MayBeAnyRanksWithAnyMemory) {
  for (const Parameters &layout : layouts()) {
    for (const bool shuffled : {false, true}) {
      const Group group = shuffled ? Group(make_shuffled(), layout) : Group(layout);
      for (const size_t count : {group_elements, 12000 * group_elements}) {
        for (int turn = 0; turn < 3 * std::ssize(kinds); ++turn) {
          const std::array memories{Memory::device, unmappable(), Memory::host};
          Spec spec = spec_of(kinds.at(turn % kinds.size()), count,
                              memories.at(turn % 3 == 2 ? world_rank() % 3 : turn % 3));
          spec.in_place = turn % 2 == 0;
          spec.root = turn;
          spec.op = turn % 4 == 0 ? Op::avg : Op::sum;
          spec.recv.layout = turn % 3 == 2 ? Layout::vector : Layout::dense;
          group.expect(spec);
        }
      }
    }
  }
}

TEST_F(SharedGpus, PersistentCallsMayStartInAnyOrder) {
  const Group group(layouts().back());
  std::list<Trial> trials;
  for (const size_t count : {7, 140001, 9, 150001}) {
    Spec spec = spec_of(gpuccl_allreduce, count);
    spec.form = Form::persistent;
    trials.emplace_back(spec, group.ranks).persistent_request();
  }
  for (int round = 0; round < 3; ++round) {
    if (world_rank() % 2 == round % 2) {
      trials.reverse();
    }
    std::ranges::for_each(trials, &Trial::start);
    for (Trial &trial : trials) {
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
      trial.refill();
    }
  }
}

// With three ranks, rank 1 shares a GPU and the last is a leader.
TEST_F(SharedGpus, FailuresNameTheProgramsRanksAndCall) {
  NEEDS(world_size() == 3, "runs with three ranks");
  for (const int odd : {1, 2}) {
    for (const bool comes : {false, true}) {
      const Group group(Parameters{{"layout", "2x1"}, {"timeout", "2"}});
      group.expect({.count = 4});
      if (comes || world_rank() != odd) {
        EXPECT_EQ(Trial({.count = world_rank() == odd ? 5U : 4U}, group.ranks).run(),
                  comes ? MPI_ERR_NOT_SAME : GPUCCL_ERR_REMOTE);
        EXPECT_THAT(gpuccl_last_error(),
                    ContainsRegex(comes ? "allreduce of 16 bytes, but rank " + std::to_string(odd) +
                                              " in allreduce of 20"
                                        : "^in allreduce, rank . has waited 2 s for rank " +
                                              std::to_string(odd) + " on"));
      }
      MPI_Barrier(MPI_COMM_WORLD);
    }
  }
}

} // namespace
