// Calls on streams that are refused, that disagree, that stall, and that are aborted.
#include "test/mpi/stream_support.hpp"

#include <csignal>
#include <fstream>
#include <gmock/gmock.h>
#include <thread>

namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class StreamFailures : public OnStream {
protected:
  void SetUp() override { MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN); }
  void TearDown() override { MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL); }

  static void expect_error(int result, int code, const std::string &words) {
    EXPECT_EQ(result, code);
    EXPECT_THAT(gpuccl_last_error(), HasSubstr(words));
  }
  /// And shows that the GPU still works.
  void connect(const Group &group) const { group.expect(enqueued(gpuccl_allreduce, 100)); }

  const Words words_{4};
};

TEST_F(StreamFailures, BadArgumentsAreNamedAndSpoilNothing) {
  const Group group;
  MPI_Comm comm = group.ranks.comm;
  Word *data = words_.data();
  expect_error(gpuccl_bcast_enqueue(data, -1, MPI_INT, 0, comm, stream_), MPI_ERR_COUNT, "count");
  expect_error(gpuccl_bcast_enqueue(data, 1, MPI_INT, size_, comm, stream_), MPI_ERR_ROOT, "root");
  expect_error(gpuccl_bcast_enqueue(data, 1, MPI_DATATYPE_NULL, 0, comm, stream_), MPI_ERR_TYPE,
               "datatype");
  expect_error(gpuccl_bcast_enqueue(MPI_IN_PLACE, 1, MPI_INT, 0, comm, stream_), MPI_ERR_ARG,
               "MPI_IN_PLACE");
  expect_error(gpuccl_bcast_enqueue(nullptr, 1, MPI_INT, 0, comm, stream_), MPI_ERR_BUFFER,
               "cannot reach");
  expect_error(gpuccl_barrier_enqueue(MPI_COMM_NULL, stream_), MPI_ERR_COMM, "null");
  expect_error(gpuccl_allreduce_enqueue(data, data, 1, MPI_FLOAT, MPI_BOR, comm, stream_),
               MPI_ERR_OP, "MPI_BOR");
  expect_error(gpuccl_alltoallv_enqueue(data, nullptr, nullptr, MPI_INT, data, nullptr, nullptr,
                                        MPI_INT, comm, stream_),
               MPI_ERR_ARG, "array");
  expect_error(receive(words_, MPI_ANY_SOURCE, 0, group), MPI_ERR_RANK, "MPI_ANY_SOURCE");
  expect_error(send(words_, size_, 0, group), MPI_ERR_RANK, "rank");
  expect_error(send(words_, 0, MPI_ANY_TAG, group), MPI_ERR_TAG, "tag");
  MPI_Request request = MPI_REQUEST_NULL;
  expect_error(gpuccl_start_enqueue(&request, stream_), MPI_ERR_REQUEST, "persistent");
  expect_error(gpuccl_free_mem(data), MPI_ERR_BUFFER, "gpuccl_alloc_mem");
  if (on_gpu()) {
    std::vector<int> pageable(1);
    expect_error(gpuccl_bcast_enqueue(pageable.data(), 1, MPI_INT, 0, comm, stream_),
                 MPI_ERR_BUFFER, "pinned");
  }
  connect(group);
}

TEST_F(StreamFailures, AGroupWithAMistakeLaunchesNothing) {
  const Group group;
  const uint64_t before = launches();
  expect_error(gpuccl_group_end(), MPI_ERR_ARG, "no gpuccl_group_start");

  gpuccl_group_start();
  EXPECT_EQ(sum(words_, group), MPI_SUCCESS);
  EXPECT_EQ(send(words_, size_, 0, group), MPI_ERR_RANK);
  std::jthread([] {
    EXPECT_EQ(has_threads() ? gpuccl_group_end() : MPI_ERR_ARG, MPI_ERR_ARG);
  }).join();
  EXPECT_EQ(gpuccl_group_end(), MPI_ERR_RANK);

  streams().begin_capture(second_.get());
  gpuccl_group_start();
  EXPECT_EQ(sum(words_, group), MPI_SUCCESS);
  gpuccl_barrier_enqueue(group.ranks.comm, second_.get());
  expect_error(gpuccl_group_end(), MPI_ERR_ARG, "being captured");
  streams().end_capture(second_.get());

  EXPECT_EQ(launches(), before);
  connect(group);
  EXPECT_TRUE(words_.count_from(0));
}

TEST_F(StreamFailures, AFailedGroupFreesItsPeers) {
  NEEDS(size_ > 1 && !has_threads(), "needs two ranks, and no --threads");
  const Group near;
  connect(near);
  const Group far(Parameters{{"layout", "2x4"}});
  const int last = size_ - 1;
  gpuccl_group_start();
  EXPECT_EQ(sum(words_, near), MPI_SUCCESS);
  send(words_, me_ == 0 ? last : me_ == last ? 0 : MPI_PROC_NULL, 0, far);
  const int result = gpuccl_group_end();
  EXPECT_TRUE(result != MPI_SUCCESS || (me_ != 0 && me_ != last));
  EXPECT_NE(outcome(near), MPI_SUCCESS);
  EXPECT_THAT(gpuccl_last_error(), HasSubstr("MPI_THREAD_MULTIPLE"));
}

TEST_F(StreamFailures, RanksThatDisagreeAreTold) {
  NEEDS(size_ > 1, "needs two ranks");
  const Words large(500000);
  for (const int count : {3, large.count()}) {
    const Group group;
    gpuccl_allreduce_enqueue(MPI_IN_PLACE, large.data(), me_ == 0 ? 4 : count, MPI_UINT64_T,
                             MPI_SUM, group.ranks.comm, stream_);
    expect_error(outcome(group), MPI_ERR_NOT_SAME, "allreduce of 32 bytes");
    EXPECT_EQ(sum(words_, group), MPI_ERR_NOT_SAME);
  }
  const Group group;
  const std::vector<int> ones(size_, 1);
  std::vector<int> sent = ones;
  sent[1] = me_ == 0 ? 2 : 1;
  std::vector<int> places(size_);
  std::iota(places.begin(), places.end(), 0);
  gpuccl_alltoallv_enqueue(large.data(), sent.data(), places.data(), MPI_INT, large.data() + 100,
                           ones.data(), places.data(), MPI_INT, group.ranks.comm, stream_);
  gpuccl_barrier_enqueue(group.ranks.comm, stream_);
  expect_error(outcome(group), MPI_ERR_NOT_SAME, "rank 0 sends 8 bytes where rank 1 expects 4");
}

TEST_F(StreamFailures, AMessageThatFitsNoReceiveIsAnError) {
  NEEDS(size_ > 1, "needs two ranks");
  const Words small(3);
  const int last = size_ - 1;
  for (const Parameters &placement : placements()) {
    for (const int tag : {5, 6}) {
      const Group group(placement);
      if (me_ == 0) {
        send(words_, last, 5, group);
      } else if (me_ == last) {
        receive(small, 0, tag, group);
        expect_error(outcome(group), tag == 5 ? MPI_ERR_TRUNCATE : MPI_ERR_NOT_SAME,
                     tag == 5 ? "32 bytes where" : "tag 5");
      }
      MPI_Barrier(MPI_COMM_WORLD);
    }
  }
}

TEST_F(StreamFailures, AnAbortInMidWaitFreesEveryRank) {
  NEEDS(size_ > 1, "needs two ranks");
  for (const Parameters &placement : placements()) {
    for (const size_t count : {4, 20000}) {
      const Group group(placement);
      const Words words(count);
      connect(group);
      MPI_Barrier(MPI_COMM_WORLD);
      std::jthread aborter([&] {
        std::this_thread::sleep_for(me_ == 0 ? 100ms : 0ms);
        EXPECT_EQ(me_ == 0 ? gpuccl_comm_abort(group.ranks.comm) : 0, 0);
      });
      // The last rank never comes.
      for (int call = 0; me_ < size_ - 1 && call < 3; ++call) {
        static_cast<void>(sum(words, group));
      }
      if (me_ < size_ - 1) {
        expect_error(outcome(group), me_ == 0 ? MPI_ERR_OTHER : GPUCCL_ERR_REMOTE,
                     "rank 0 has aborted");
        EXPECT_NE(sum(words, group), MPI_SUCCESS);
      }
      aborter.join();
      MPI_Barrier(MPI_COMM_WORLD);
    }
  }
  connect(Group());
}

TEST_F(StreamFailures, ASendThatIsAbortedFailsItsReceiveOnAnotherNode) {
  NEEDS(size_ > 1 && has_threads(), "needs two ranks and --threads, as in the job tests");
  const Group group(Parameters{{"layout", "2x4"}});
  const int last = size_ - 1;
  const Words first(500000, 1);
  const Words second(500000, 2);
  if (me_ == 0 || me_ == last) {
    me_ == 0 ? send(second, last, 0, group) : receive(second, 0, 0, group);
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
  }
  if (me_ == 0) {
    send(first, last, 0, group);
    send(second, last, 0, group);
    std::this_thread::sleep_for(200ms);
    gpuccl_comm_abort(group.ranks.comm);
    EXPECT_EQ(outcome(group), MPI_ERR_OTHER);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (me_ == last) {
    receive(second, 0, 0, group);
    expect_error(outcome(group), GPUCCL_ERR_REMOTE, "rank 0 has aborted");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(StreamFailures, AnAbortedReceiveFromAnotherNodeLeavesNothingBehind) {
  NEEDS(size_ > 1 && has_threads(), "needs two ranks and --threads, as in the job tests");
  const auto pages = [] {
    std::ifstream maps("/proc/self/maps");
    int count = 0;
    for (std::string line; std::getline(maps, line);) {
      count += line.find("gpuccl-streams") != std::string::npos ? 1 : 0;
    }
    return count;
  };
  const int last = size_ - 1;
  const int before = pages();
  for (int round = 0; round < 3; ++round) {
    const Group group(Parameters{{"layout", "2x4"}});
    if (me_ == 0 || me_ == last) {
      me_ == 0 ? receive(words_, last, 0, group) : send(words_, 0, 0, group);
      EXPECT_EQ(outcome(group), MPI_SUCCESS);
    }
    if (me_ == 0) {
      receive(words_, last, 0, group);
      std::this_thread::sleep_for(50ms);
      gpuccl_comm_abort(group.ranks.comm);
      EXPECT_EQ(outcome(group), MPI_ERR_OTHER);
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  std::this_thread::sleep_for(500ms);
  EXPECT_LE(pages(), before);
}

TEST_F(StreamFailures, AnAbortEndsPlainCallsToo) {
  NEEDS(size_ > 1, "needs two ranks");
  for (const Parameters &placement : {Parameters{}, Parameters{{"layout", "2x4"}}}) {
    const Group group(placement);
    const Spec spec = spec_of(gpuccl_allreduce, 4);
    group.expect(spec);
    MPI_Barrier(MPI_COMM_WORLD);
    std::jthread aborter([&] {
      std::this_thread::sleep_for(50ms);
      EXPECT_EQ(me_ == 0 ? gpuccl_comm_abort(group.ranks.comm) : 0, 0);
    });
    // The last rank never comes.
    if (me_ < size_ - 1) {
      expect_error(Trial(spec, group.ranks).run(), me_ == 0 ? MPI_ERR_OTHER : GPUCCL_ERR_REMOTE,
                   "rank 0 has aborted");
      EXPECT_NE(sum(words_, group), MPI_SUCCESS);
    }
    aborter.join();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST_F(StreamFailures, RanksThatDisagreeAcrossNodesAreTold) {
  NEEDS(size_ == 2 && has_threads(), "runs with two ranks and --threads, as in the job tests");
  const Group group(Parameters{{"layout", "2x1"}});
  gpuccl_allreduce_enqueue(MPI_IN_PLACE, words_.data(), 3 + me_, MPI_UINT64_T, MPI_SUM,
                           group.ranks.comm, stream_);
  expect_error(outcome(group), MPI_ERR_NOT_SAME,
               "allreduce of 24 bytes, but rank 1 in allreduce of 32");
}

TEST_F(StreamFailures, TimeoutsReturnFromEveryKindOfPlainCall) {
  NEEDS(size_ == 2, "runs with two ranks");
  const Parameters two_nodes{{"layout", "2x1"}, {"timeout", "1"}};
  for (const char *element : {"float", "int64"}) {
    const Group group(two_nodes);
    Spec spec = spec_of(gpuccl_allreduce, 4);
    spec.element = &element_named(element);
    spec.op = Op::avg;
    group.expect(spec);
    if (me_ == 0) {
      expect_error(Trial(spec, group.ranks).run(), GPUCCL_ERR_REMOTE, "has waited 1 s for rank 1");
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Comm graph = MPI_COMM_NULL;
  MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &next_, MPI_UNWEIGHTED, 1, &next_,
                                 MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
  const Group group(graph, {{"timeout", "1"}});
  if (me_ == 0) {
    expect_error(
        MPI_Neighbor_alltoall(words_.data(), 1, MPI_INT, words_.data() + 1, 1, MPI_INT, graph),
        GPUCCL_ERR_REMOTE, "has waited 1 s for rank 1");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(StreamFailures, AnAbortEndsAWaitToConnect) {
  NEEDS(size_ > 1, "needs two ranks");
  const Group group;
  if (me_ == 0) {
    const std::jthread aborter([&] {
      std::this_thread::sleep_for(50ms);
      gpuccl_comm_abort(group.ranks.comm);
    });
    expect_error(receive(words_, 1, 0, group), MPI_ERR_OTHER, "aborted");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

// A second try would meet the late rank's first, which would take its offer for addresses.
TEST_F(StreamFailures, AnAllocationThatIsCutShortFailsTheCommunicatorAndKeepsNoMemory) {
  NEEDS(size_ == 2, "runs with two ranks");
  constexpr int64_t bytes = 64 * mib;
  const int64_t before = device_bytes_in_use();
  for (const bool aborts : {false, true}) {
    const Group group(Parameters{{"timeout", "1"}});
    MPI_Comm comm = group.ranks.comm;
    const int code = aborts && me_ == 0 ? MPI_ERR_OTHER : GPUCCL_ERR_REMOTE;
    void *memory = nullptr;
    if (me_ == 0) {
      const std::jthread aborter([&] {
        std::this_thread::sleep_for(50ms);
        EXPECT_EQ(aborts ? gpuccl_comm_abort(comm) : 0, 0);
      });
      expect_error(gpuccl_alloc_mem(bytes, comm, &memory), code,
                   aborts ? "has aborted" : "in alloc_mem, rank 0 has waited 1 s for rank 1");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    EXPECT_EQ(gpuccl_alloc_mem(bytes, comm, &memory), code);
    expect_error(sum(words_, group), code, aborts && me_ == 0 ? "has aborted" : "did not finish");
    MPI_Barrier(MPI_COMM_WORLD);
  }
  std::this_thread::sleep_for(500ms);
  EXPECT_LT(device_bytes_in_use() - before, bytes);
}

TEST_F(StreamFailures, AStallNamesTheRankAndTimesOut) {
  NEEDS(size_ == 2, "runs with two ranks");
  for (Parameters placement : placements()) {
    placement["timeout"] = "1";
    const Group group(placement);
    connect(group);
    if (me_ == 0) {
      EXPECT_EQ(sum(words_, group), MPI_SUCCESS);
      expect_error(outcome(group), GPUCCL_ERR_REMOTE,
                   "in allreduce_enqueue, rank 0 has waited 1 s for rank 1");
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST_F(StreamFailures, AGraphThatRunsBesideItselfIsCaught) {
  NEEDS(size_ == 2, "runs with two ranks");
  const Group group;
  std::array<std::unique_ptr<gpuccl::Graph>, 2> graphs;
  for (auto &graph : graphs) {
    streams().begin_capture(stream_);
    EXPECT_EQ(sum(words_, group), MPI_SUCCESS);
    graph = streams().end_capture(stream_);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  if (me_ == 0) {
    graphs[0]->replay(stream_);
    graphs[1]->replay(second_.get());
    streams().wait(second_.get());
    expect_error(outcome(group), MPI_ERR_OTHER, "two calls of one communicator at once");
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

class StreamScenario : public OnStream {};

TEST_F(StreamScenario, APeerDies) {
  const Group group;
  MPI_Comm_set_errhandler(group.ranks.comm, MPI_ERRORS_ARE_FATAL);
  const Words words(4);
  EXPECT_EQ(sum(words, group), MPI_SUCCESS);
  streams().wait(stream_);
  if (me_ == 1) {
    raise(SIGKILL);
  }
  EXPECT_EQ(sum(words, group), MPI_SUCCESS);
  streams().wait(stream_);
  std::puts("The stream went on");
}

} // namespace
