// Calls that meet the faults of Open MPI's own components, or that those call back with.
#include "test/mpi/groups.hpp"
#include "test/mpi/spreads.hpp"

#include <thread>

namespace {

using namespace std::chrono_literals;

MPI_Comm periodic_ring_of(int ranks) {
  MPI_Comm part = MPI_COMM_NULL;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, world_rank() / ranks, 0, &part);
  MPI_Comm_size(part, &ranks);
  const int periodic = 1;
  MPI_Cart_create(part, 1, &ranks, &periodic, 0, &ring);
  MPI_Comm_free(&part);
  return ring;
}

TEST(Stock, HalosOfPeriodicDimensionsOfOneAndTwoAreNotSwapped) {
  for (const int ranks : {1, 2}) {
    const Group group(periodic_ring_of(ranks));
    for (int round = 0; round < 18; ++round) {
      Spec spec = spec_of(static_cast<gpuccl_kind>(gpuccl_neighbor_alltoall + round % 3),
                          round < 9 ? 10 : 100000, Memory::host);
      spec.form = static_cast<Form>(round / 3 % 3);
      group.expect(spec);
      EXPECT_TRUE(round < 9 || last_path().starts_with("stock")) << last_path();
    }
  }
}

TEST(Stock, TheWidestFloatsKeepAllTheirBytesInDerivedTypes) {
  const Group group;
  for (const Element &element : elements()) {
    for (const gpuccl_kind kind : {gpuccl_allgather, gpuccl_alltoallv}) {
      Spec spec = spec_of(kind, 500 * group_elements, Memory::host);
      spec.element = &element;
      spec.send.layout = spec.recv.layout = Layout::shuffled;
      if (element.extent() >= 16) {
        group.expect(spec);
        EXPECT_TRUE(world_size() == 1 || last_path().starts_with("stock")) << last_path();
      }
    }
  }
}

TEST(Stock, OneRanksAlltoallwHasDisplacements) {
  const Ranks self(MPI_COMM_SELF);
  const std::array sent{1, 2, 3, 4};
  std::array<int, 4> received{};
  const int count = 2;
  const int from = 2 * sizeof(int);
  const int to = sizeof(int);
  MPI_Datatype type = MPI_INT;
  MPI_Alltoallw(sent.data(), &count, &from, &type, received.data(), &count, &to, &type, self.comm);
  EXPECT_EQ(received, (std::array{0, 3, 4, 0}));
}

TEST(Stock, RanksMaySayNothingInDifferentWays) {
  MPI_Datatype empty = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Type_commit(&empty);
  const Group group;
  MPI_Comm comm = group.ranks.comm;
  const int count = world_rank() == 0 ? 0 : 1;
  MPI_Datatype type = world_rank() == 0 ? MPI_INT : empty;
  std::array<int, 2> room{};
  std::array<MPI_Request, 3> requests{};
  MPI_Bcast(room.data(), count, type, 0, comm);
  MPI_Alltoall(room.data(), count, type, &room[1], count, type, comm);
  MPI_Gather(room.data(), count, type, &room[1], count, type, 0, comm);
  MPI_Ibcast(room.data(), count, type, 0, comm, requests.data());
  MPI_Iallgather(room.data(), count, type, &room[1], count, type, comm, &requests[1]);
  MPI_Ibarrier(comm, &requests[2]);
  EXPECT_EQ(MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
  Spec spec = spec_of(gpuccl_allreduce, 300000, Memory::host);
  spec.form = Form::nonblocking;
  group.expect(spec);
  MPI_Type_free(&empty);
}

// They may come in another order on each rank, which gpuccl would take for the program's mistake.
TEST(Stock, OpenMpisOwnCallsInAnIdupPassThrough) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group between(make_intercommunicator());
  const Group within;
  for (const Group *group : {&between, &within}) {
    within.expect(spec_of(gpuccl_allreduce, 3));
    const std::string before = last_path();
    MPI_Comm copy = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(group->ranks.comm, &copy, &request);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_EQ(last_path(), before);
    Group(copy).expect(spec_of(gpuccl_allreduce, 3, Memory::host));
  }
}

// These large calls go to the stock component, whose algorithms are made of other collectives.
// Ranks that wait 0.25 s compare their calls.
TEST(Stock, NestedCallsSurviveALateRank) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group(spreads().front().parameters);
  for (const gpuccl_kind kind : {gpuccl_allgatherv, gpuccl_reduce_scatter_block}) {
    Trial trial(spec_of(kind, 300000, Memory::host), group.ranks);
    std::this_thread::sleep_for(world_rank() == world_size() - 1 ? 400ms : 0ms);
    Group::expect(trial);
    EXPECT_TRUE(last_path().starts_with("stock")) << last_path();
  }
}

TEST(Scenario, SmallHostCallsWithALateRank) {
  const Ranks ranks(MPI_COMM_WORLD);
  Trial trial(spec_of(gpuccl_allreduce, 1, Memory::host), ranks);
  for (int call = 0; call < 22; ++call) {
    std::this_thread::sleep_for(call == 19 && world_rank() == world_size() - 1 ? 2s : 0s);
    Group::expect(trial);
    EXPECT_TRUE(last_call_used("pml")) << last_path();
    trial.refill();
  }
  // From 16 ranks on, coll/tuned takes Bruck's algorithm for this.
  Spec transpose = spec_of(gpuccl_alltoall, group_elements, Memory::host);
  transpose.recv.layout = Layout::vector;
  Trial strided(transpose, ranks);
  Group::expect(strided);
}

} // namespace
