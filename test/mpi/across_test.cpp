// Calls across nodes: the path that each kind takes, and what it costs the network.
#include "test/mpi/spreads.hpp"

#include <algorithm>
#include <list>
#include <thread>

namespace {

/// In floats: large, uneven over any nodes and rails, and of several slices.
constexpr size_t large_count = 1300021;

class Across : public testing::Test {
protected:
  void SetUp() override { NEEDS(world_size() > 1, "needs two ranks"); }

  /// Calls `use` with a group in a shuffled order for each spread.
  template <class Use> void on_each_spread(Use use, const Parameters &more = {}) {
    for (Spread &spread : spreads()) {
      SCOPED_TRACE(spread.name);
      spread.parameters.insert(more.begin(), more.end());
      spread_ = spread;
      use(Group(make_shuffled(), spread.parameters));
    }
  }

  /// Runs and checks the call. An empty algorithm is any.
  void expect(const Group &group, const Spec &spec, const std::string &algorithm,
              bool packed) const {
    group.expect(spec);
    SCOPED_TRACE(describe(spec) + ": " + last_path());
    if (last_call_had_stages()) {
      return;
    }
    EXPECT_TRUE(last_path().starts_with(algorithm));
    EXPECT_TRUE(last_call_used(spread_.net));
    // An exchange packs its pieces too where they go direct.
    EXPECT_EQ(last_call_used("packed") ||
                  (last_path().starts_with("exchange") && last_call_used("gpudirect")),
              packed);
  }

  [[nodiscard]] bool has_mates() const { return world_size() >= 2 * spread_.nodes; }

  Spread spread_;
};

TEST_F(Across, ALargeAllreduceRunsOnRailsInTheGpusExecutor) {
  on_each_spread(
      [&](const Group &group) {
        for (const bool in_place : {false, true}) {
          Spec spec =
              spec_of(gpuccl_allreduce, large_count, in_place ? unmappable() : Memory::device);
          spec.in_place = in_place;
          spec.form = in_place ? Form::persistent : Form::blocking;
          expect(group, spec, "rails", false);
          EXPECT_TRUE(!has_mates() || last_call_used("arena")) << last_path();
        }
      },
      {{"allreduce_algorithm", "rails"}});
}

TEST_F(Across, EveryLargeEvenCallOnDeviceBuffersRunsInTheGpusExecutor) {
  on_each_spread([&](const Group &group) {
    for (const gpuccl_kind kind :
         {gpuccl_allgather, gpuccl_allgatherv, gpuccl_allreduce, gpuccl_alltoall, gpuccl_bcast,
          gpuccl_exscan, gpuccl_gather, gpuccl_reduce, gpuccl_reduce_scatter,
          gpuccl_reduce_scatter_block, gpuccl_scan, gpuccl_scatter}) {
      Spec spec = spec_of(kind, 270001);
      spec.in_place = spec.seed % 2 == spread_.net.size() % 2;
      spec.root = static_cast<int>(spec.seed);
      expect(group, spec, "", false);
    }
  });
}

TEST_F(Across, UnevenBlocksThatAllRanksKnowRunInTheGpusExecutorWhereTheyLie) {
  on_each_spread([&](const Group &group) {
    int scheduled = 0;
    for (int call = 0; call < 8; ++call) {
      Spec spec = spec_of(call % 2 == 0 ? gpuccl_allgatherv : gpuccl_reduce_scatter, 90001);
      spec.uneven = true;
      spec.in_place = call % 4 == 0;
      spec.form = static_cast<Form>(call % 3);
      group.expect(spec);
      // A seed may give one rank nearly all, or none any.
      scheduled +=
          !last_call_used("packed") && last_path().find("protocol=") != std::string::npos ? 1 : 0;
    }
    EXPECT_GE(scheduled, 5);
  });
}

TEST_F(Across, EachAlgorithmMayBeForcedOnAnyMemory) {
  const std::vector<std::pair<gpuccl_kind, std::string>> forced{
      {gpuccl_allreduce, "ring"},     {gpuccl_allreduce, "tree"},
      {gpuccl_allreduce, "doubling"}, {gpuccl_allreduce, "rails"},
      {gpuccl_bcast, "doubling"},     {gpuccl_reduce, "doubling"},
      {gpuccl_allgather, "doubling"}, {gpuccl_reduce_scatter_block, "doubling"},
      {gpuccl_allgather, "rails"},    {gpuccl_reduce_scatter_block, "rails"},
      {gpuccl_scan, "doubling"},      {gpuccl_exscan, "doubling"},
      {gpuccl_bcast, "rail_tree"},    {gpuccl_alltoall, "gathered"}};
  for (const auto &entry : forced) {
    on_each_spread(
        [&](const Group &group) {
          expect(group, spec_of(entry.first, 5), entry.second, true);
          expect(group, spec_of(entry.first, 140001, Memory::host), entry.second, false);
          expect(group, spec_of(entry.first, 270001), entry.second, false);
        },
        {{std::string(kind_names.at(entry.first)) + "_algorithm", entry.second}});
  }
}

TEST_F(Across, GatherAndScatterGoAlongATreeFromAnyRootInEveryForm) {
  const std::shared_ptr<void> stream = streams().make_stream();
  on_each_spread(
      [&](const Group &group) {
        for (int call = 0; call < 16; ++call) {
          Spec spec = spec_of(call % 2 == 0 ? gpuccl_gather : gpuccl_scatter, call < 8 ? 7 : 40001);
          spec.form = static_cast<Form>(call / 2 % (has_threads() ? 4 : 3));
          spec.stream = stream.get();
          spec.root = static_cast<int>(mix(spec.seed, 1) % 100);
          spec.in_place = mix(spec.seed, 2) % 2 == 0;
          group.expect(spec);
          EXPECT_TRUE(last_call_had_stages() || last_path().starts_with("doubling")) << last_path();
        }
      },
      {{"gather_algorithm", "doubling"}, {"scatter_algorithm", "doubling"}});
}

TEST_F(Across, SmallCallsTakeLogarithmicStepsWhateverTheMemory) {
  on_each_spread([&](const Group &group) {
    const Memory memory = world_rank() % 2 == 0 ? Memory::host : Memory::device;
    expect(group, spec_of(gpuccl_allreduce, 3, memory), spread_.nodes == 3 ? "tree" : "doubling",
           memory == Memory::device);
    expect(group, spec_of(gpuccl_alltoall, 3, memory), world_size() >= 8 ? "gathered" : "",
           memory == Memory::device);
  });
}

TEST_F(Across, AShortBlockingCallTakesOneKernel) {
  NEEDS(!device().facts().time_sliced, "needs ranks that do not take turns on a GPU");
  on_each_spread([&](const Group &group) {
    // The lines' flags come round to their first wipe on the way.
    for (size_t call = 0; call < scaled_down<size_t>(300); ++call) {
      constexpr std::array kinds{gpuccl_allreduce, gpuccl_alltoall, gpuccl_allgather,
                                 gpuccl_reduce_scatter_block};
      Spec spec = spec_of(kinds.at(call % kinds.size()), 1 + mix(call, 1) % (2048 / world_size()));
      spec.in_place = call % 3 == 0;
      spec.send.misalignment = call % 5 * sizeof(float);
      const uint64_t before = launches();
      expect(group, spec, "", true);
      EXPECT_TRUE(last_call_had_stages() || last_call_used("lines")) << last_path();
      // A kernel that has waited long is launched again.
      EXPECT_TRUE(last_call_had_stages() || launches() - before <= 2);
    }
  });
}

TEST_F(Across, UnevenBlocksForTheSameNodeStayOnTheGpus) {
  on_each_spread([&](const Group &group) {
    for (const gpuccl_kind kind : {gpuccl_alltoallv, gpuccl_alltoallw}) {
      Spec spec = spec_of(kind, 30000 * group_elements);

      spec.form = static_cast<Form>(spec.seed % 3);
      expect(group, spec, "exchange", true);
      EXPECT_TRUE(!has_mates() || last_call_used("zero-copy") || last_call_used("arena"))
          << last_path();
    }
  });
}

TEST_F(Across, ASmallCallThatIsLongEnoughRunsInTheGpusExecutorBesideHostBuffers) {
  NEEDS(!device().facts().time_sliced, "needs ranks that do not take turns on a GPU");
  on_each_spread([&](const Group & /*group*/) {
    const Group group(
        Parameters{{"layout", std::to_string(world_size()) + "x1"}, {"net", spread_.net}});
    for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_bcast, gpuccl_reduce}) {
      Spec spec = spec_of(kind, 7001, world_rank() == 1 ? Memory::host : Memory::device);
      spec.form = static_cast<Form>(spec.seed % 3);
      const uint64_t before = launches();
      expect(group, spec, "", false);
      EXPECT_TRUE(last_call_had_stages() || (launches() > before) == (world_rank() != 1));
    }
  });
}

TEST_F(Across, OneRanksHostBufferKeepsALargeCallOnTheHostsExecutor) {
  on_each_spread([&](const Group &group) {
    const bool on_device = world_rank() != 0;
    for (const gpuccl_kind kind : main_kinds) {
      expect(group, spec_of(kind, 300007, on_device ? Memory::device : Memory::host),
             kind == gpuccl_alltoall ? "exchange" : "", on_device);
    }
  });
}

TEST_F(Across, ALargeCallOnHostBuffersOnlyGoesToTheStockComponent) {
  NEEDS(Controls::get("device") != "cpu", "coll_gpuccl_device=cpu takes all host calls");
  on_each_spread([&](const Group &group) {
    group.expect(spec_of(gpuccl_allreduce, large_count, Memory::host),
                 "stock device=cpu transports=host");
  });
}

TEST_F(Across, HostCallsKeepTheirPathHoweverOftenTheyCome) {
  on_each_spread([&](const Group &group) {
    for (int call = 0; call < scaled_down(300); ++call) {
      expect(group, spec_of(gpuccl_allreduce, 2, Memory::host), "", false);
    }
    expect(group, spec_of(gpuccl_allreduce, 2), "", true);
  });
}

TEST_F(Across, LongBlocksInPiecesAreExchangedPieceByPiece) {
  on_each_spread([&](const Group &group) {
    for (const bool in_place : {false, true}) {
      Spec spec = spec_of(gpuccl_alltoallw, 60000 * group_elements / world_size());
      spec.in_place = in_place;
      spec.send.layout = Layout::subarray;
      spec.recv.layout = Layout::shuffled;
      expect(group, spec, "exchange", true);
    }
  });
}

TEST_F(Across, RailsSendEachNodesShareTwice) {
  on_each_spread(
      [&](const Group &group) {
        constexpr size_t bytes = 16 * mib;
        const uint64_t before = controls()->count("network_bytes");
        expect(group, spec_of(gpuccl_allreduce, bytes / sizeof(float)), "", false);
        uint64_t sent = controls()->count("network_bytes") - before;
        MPI_Allreduce(MPI_IN_PLACE, &sent, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
        const double least = 2.0 * (spread_.nodes - 1) * bytes;
        EXPECT_GE(sent, least);
        EXPECT_LE(sent, 1.02 * least);
      },
      {{"allreduce_algorithm", "rails"}});
}

// Each gets a third of what the others have left, and its flags must be aligned all the same.
TEST_F(Across, LaterCommunicatorsMakeDoWithLessRoom) {
  on_each_spread([&](const Group & /*group*/) {
    std::list<Group> groups;
    while (groups.size() < 5) {
      expect(groups.emplace_back(spread_.parameters), spec_of(gpuccl_allreduce, 140001), "", false);
    }
  });
}

// Field fault: two communicators in use at once deadlock.
TEST_F(Across, LargeCallsOnTwoCommunicatorsMayStartInAnyOrder) {
  on_each_spread([&](const Group &group) {
    const Group other(spread_.parameters);
    std::list<Trial> trials;
    for (int index = 0; index < 4; ++index) {
      Spec spec = spec_of(gpuccl_allreduce, 140001);
      spec.form = Form::persistent;
      trials.emplace_back(spec, index % 2 == 0 ? group.ranks : other.ranks).persistent_request();
    }
    if (world_rank() % 2 == 1) {
      trials.reverse();
    }
    std::ranges::for_each(trials, &Trial::start);
    for (Trial &trial : trials) {
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
      EXPECT_FALSE(last_call_used("packed")) << last_path();
    }
  });
}

TEST_F(Across, CallsComeAfterTheDefaultStream) {
  on_each_spread([&](const Group &group) {
    for (const size_t count : {size_t{100}, size_t{140001}}) {
      for (const Form form : {Form::blocking, Form::nonblocking}) {
        Spec spec = spec_of(gpuccl_allreduce, count);
        spec.form = form;
        Trial trial(spec, group.ranks);
        const Region input = delay_input(trial);
        Group::expect(trial);
      }
    }
  });
}

// Field fault: a Bcast's root races ahead of a rank that lags.
TEST_F(Across, ARootThatRunsAheadIsHeldBack) {
  on_each_spread([&](const Group &group) {
    int wrong = 0;
    MPI_Request late = MPI_REQUEST_NULL;
    MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, group.ranks.comm);
    const int last = world_size() - 1;
    if (group.ranks.rank == 0) {
      MPI_Irecv(nullptr, 0, MPI_INT, last, 1, group.ranks.comm, &late);
    } else if (group.ranks.rank == last) {
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
      MPI_Ssend(nullptr, 0, MPI_INT, 0, 1, group.ranks.comm);
    }
    for (int call = 0; call < 2000; ++call) {
      int value = group.ranks.rank == 0 ? call : -1;
      MPI_Bcast(&value, 1, MPI_INT, 0, group.ranks.comm);
      wrong += value != call ? 1 : 0;
    }
    int has_come = 0;
    MPI_Request_get_status(late, &has_come, MPI_STATUS_IGNORE);
    EXPECT_EQ(has_come, 1);
    EXPECT_EQ(wrong, 0);
    MPI_Wait(&late, MPI_STATUS_IGNORE);
  });
}

} // namespace
