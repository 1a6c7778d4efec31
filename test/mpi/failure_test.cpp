// Calls that cannot succeed, within a node and across nodes. Each must say why, on every rank.
#include "test/mpi/spreads.hpp"

#include "api/gpuccl.h"

#include <gmock/gmock.h>
#include <thread>

using testing::ContainsRegex;
using testing::HasSubstr;

namespace {

class Failures : public testing::Test {
protected:
  void SetUp() override { NEEDS(world_size() > 1, "needs two ranks"); }

  static MPI_Comm with_info(const char *net, bool set_later) {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "coll_gpuccl_net", net);
    MPI_Comm_dup_with_info(MPI_COMM_WORLD, set_later ? MPI_INFO_NULL : info, &comm);
    if (set_later) {
      MPI_Comm_set_info(comm, info);
    }
    MPI_Info_free(&info);
    return comm;
  }

  static bool is_last() { return world_rank() == world_size() - 1; }
};

TEST_F(Failures, AnInfoKeyChoosesTheTransportOfOneCommunicator) {
  for (Spread &spread : spreads()) {
    spread.parameters["net"] = spread.net == "pml" ? "verbs" : "pml";
    Group(with_info(spread.net.c_str(), spread.nodes > 2), spread.parameters)
        .expect(spec_of(gpuccl_allreduce, 10));
    EXPECT_TRUE(last_call_used(spread.net)) << last_path();
  }
}

TEST_F(Failures, AnUnknownTransportOnOneRankIsAnErrorOnAll) {
  const Group group(with_info(is_last() ? "pigeon" : "pml", false), spreads().front().parameters);
  EXPECT_EQ(Trial({}, group.ranks).run(), MPI_ERR_ARG);
  EXPECT_THAT(gpuccl_last_error(),
              HasSubstr(is_last() ? "is \"pigeon\", but must be one of ucx, verbs, pml, auto"
                                  : "has a bad parameter"));
}

TEST_F(Failures, AForcedTransportThatIsUnavailableIsAnErrorOnAll) {
  NEEDS(std::system("ls /sys/class/infiniband/* >/dev/null 2>&1") != 0,
        "needs a machine without RDMA");
  const Group group(with_info("verbs", false), spreads().front().parameters);
  EXPECT_EQ(Trial({}, group.ranks).run(), MPI_ERR_ARG);
  EXPECT_THAT(gpuccl_last_error(), ContainsRegex("is \"verbs\", but rank .* cannot use that: ."));
}

TEST_F(Failures, RanksThatDisagreeAcrossNodesAreToldHow) {
  struct Case {
    Spec usual;
    Spec last;
    const char *words;
  };
  const std::vector<Case> cases{
      {{.count = 4}, {.count = 5}, "allreduce of 16 bytes, but rank . in allreduce of 20 bytes"},
      {{.count = 4}, {.count = 400000}, "but rank . in allreduce of 1600000 bytes"},
      {{.count = 30000}, {.count = 30001}, "but rank . in allreduce of 120004 bytes"},
      {{.op = Op::sum}, {.op = Op::max}, "has another datatype or operation"},
      {{}, {.kind = gpuccl_alltoall}, "allreduce of 4 bytes, but rank . in alltoall"},
      {{.kind = gpuccl_bcast},
       {.kind = gpuccl_bcast, .root = world_size() - 1},
       "has another root"},
      {{.kind = gpuccl_alltoallv, .count = 1},
       {.kind = gpuccl_alltoallv, .count = 2},
       "sends 8 bytes where rank . expects 4"}};
  const std::vector<Spread> all = spreads();
  for (size_t index = 0; index < cases.size(); ++index) {
    const Case &one = cases[index];
    SCOPED_TRACE(one.words);
    const Group group(all[index % all.size()].parameters);
    // A rank that only sends, or is not concerned, hears of it in its next call.
    const int result = Trial(is_last() ? one.last : one.usual, group.ranks).run();
    EXPECT_EQ(result == MPI_SUCCESS ? Trial({}, group.ranks).run() : result, MPI_ERR_NOT_SAME);
    EXPECT_THAT(gpuccl_last_error(), ContainsRegex(one.words));
  }
}

// Field fault: a rank that never arrives leaves the others waiting, and nothing says which.
TEST_F(Failures, ATimeoutNamesTheRankThatIsMissing) {
  NEEDS(world_size() == 3 || world_size() == 4, "needs three ranks or four");
  const Spread spread = spreads().back();
  struct Case {
    Parameters parameters;
    bool is_first_call;
    Spec spec;
  };
  const Spec one_int{.element = &element_named("int32"), .op = Op::max, .form = Form::nonblocking};
  for (Case one : {Case{{}, true, {}}, Case{{}, false, one_int},
                   Case{spread.parameters, false, {.count = 300000}}}) {
    one.parameters["timeout"] = "2";
    const Group group(one.parameters);
    if (!one.is_first_call) {
      group.expect({});
    }
    if (!is_last()) {
      EXPECT_EQ(Trial(one.spec, group.ranks).run(), GPUCCL_ERR_REMOTE);
      EXPECT_THAT(gpuccl_last_error(),
                  ContainsRegex("in allreduce, rank . has waited 2 s for rank " +
                                std::to_string(world_size() - 1) +
                                " on [^ ,]+ .coll_gpuccl_timeout"));
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!one.is_first_call) {
      EXPECT_EQ(Trial(one.spec, group.ranks).run(), GPUCCL_ERR_REMOTE);
    }
  }
  Group(spread.parameters).expect(spec_of(gpuccl_allreduce, 300000));
}

// Rank 1 has freed the communicator before the messages come, and gives its number to one in which
// their sender has no rank.
TEST_F(Failures, ARankThatNeverCameMayUseTheCommunicatorsNumberAgain) {
  NEEDS(world_size() == 2, "runs with two ranks");
  const Parameters across{{"timeout", "1"}, {"layout", "2x1"}, {"reproducible", "1"}};
  const Spec nonblocking{.form = Form::nonblocking};
  for (const auto &[is_first_call, spec] :
       {std::pair{true, Spec{}}, {false, Spec{}}, {false, nonblocking}}) {
    MPI_Comm reversed = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank(), &reversed);
    std::optional<Group> group(std::in_place, reversed, across);
    if (!is_first_call) {
      group->expect(spec, path("ordered", "staged"));
    }
    if (is_last()) {
      group.reset();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (!is_last()) {
      EXPECT_EQ(Trial(spec, group->ranks).run(), GPUCCL_ERR_REMOTE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    std::vector<MPI_Comm> alone(64);
    for (MPI_Comm &comm : alone) {
      MPI_Comm_dup(MPI_COMM_SELF, &comm);
      int found = 0;
      MPI_Sendrecv(&is_first_call, 1, MPI_BYTE, 0, 0, &found, 1, MPI_BYTE, 0, 0, comm,
                   MPI_STATUS_IGNORE);
      EXPECT_EQ(found, int{is_first_call});
    }
    std::ranges::for_each(alone, [](MPI_Comm &comm) { MPI_Comm_free(&comm); });
  }
}

// Open MPI keeps a message for a communicator that is gone, and gives it to the next of its number.
TEST_F(Failures, ASetUpThatTimedOutDoesNotReachTheNextCommunicator) {
  NEEDS(world_size() == 2, "runs with two ranks");
  const Parameters impatient{{"timeout", "1"}};
  device();
  for (const bool allocates : {false, true}) {
    if (const Group group(impatient); !is_last()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      void *memory = nullptr;
      EXPECT_EQ(allocates ? gpuccl_alloc_mem(1, group.ranks.comm, &memory)
                          : Trial({}, group.ranks).run(),
                GPUCCL_ERR_REMOTE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    const Group next(impatient);
    next.expect({});
    next.expect({});
  }
}

} // namespace
