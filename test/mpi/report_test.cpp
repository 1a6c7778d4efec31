// Jobs whose reports and warnings test/job reads.
#include "test/mpi/stream_support.hpp"

#include <gmock/gmock.h>
#include <thread>

namespace {

using namespace std::chrono_literals;

class ReportScenario : public OnStream {
protected:
  void be_late() const {
    MPI_Barrier(MPI_COMM_WORLD);
    if (me_ == 1) {
      std::this_thread::sleep_for(600ms);
    }
  }
};

TEST_F(ReportScenario, RankOneIsLate) {
  const Group group;
  const Words words(4);
  const auto scan = [&] {
    return MPI_Scan(MPI_IN_PLACE, words.data(), 4, MPI_UINT64_T, MPI_SUM, group.ranks.comm);
  };
  EXPECT_EQ(scan(), MPI_SUCCESS);
  EXPECT_EQ(sum(words, group), MPI_SUCCESS);
  EXPECT_EQ(outcome(group), MPI_SUCCESS);
  be_late();
  EXPECT_EQ(scan(), MPI_SUCCESS);
  for (int time = 0; time < 2; ++time) {
    be_late();
    EXPECT_EQ(sum(words, group), MPI_SUCCESS);
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
  }

  // Open MPI makes these with collectives of its own.
  MPI_Comm others = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, me_ == 0 ? MPI_UNDEFINED : 0, 0, &others);
  if (me_ != 0) {
    const Group without_first(others);
    EXPECT_EQ(MPI_Bcast(words.data(), 4, MPI_UINT64_T, 0, others), MPI_SUCCESS);
    EXPECT_EQ(me_ == 1 ? send(words, 1, 0, without_first) : receive(words, 0, 0, without_first),
              MPI_SUCCESS);
    EXPECT_EQ(outcome(without_first), MPI_SUCCESS);
  }
}

TEST_F(ReportScenario, ManyCallsOnUnmappedBuffers) {
  const Group group;
  Trial trial(spec_of(gpuccl_allreduce, mib / 2, unmappable()), group.ranks);
  for (int call = 0; call < 110; ++call) {
    EXPECT_EQ(trial.run(), MPI_SUCCESS);
  }
}

TEST_F(ReportScenario, OneRankEndsLate) {
  Group().expect(spec_of(gpuccl_allreduce, 4));
  const char *const last = std::getenv("TEST_LAST_TO_END");
  const auto linger = [](MPI_Comm, int, void *, void *) {
    std::this_thread::sleep_for(4s);
    return MPI_SUCCESS;
  };
  if (last != nullptr && last == std::to_string(me_)) {
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, linger, &key, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
  }
}

using Errors = OnStream;

TEST_F(Errors, NameTheirCommunicator) {
  const Group group;
  MPI_Comm_set_name(group.ranks.comm, "100%s of the \"solver\"");
  const auto names_it = testing::EndsWith(". The communicator is 100%s of the \"solver\"");
  const Words words(4);
  EXPECT_EQ(MPI_Allreduce(MPI_IN_PLACE, words.data(), 4, MPI_BYTE, GPUCCL_SUM, group.ranks.comm),
            MPI_ERR_OP);
  EXPECT_THAT(gpuccl_last_error(), names_it);
  EXPECT_EQ(send(words, size_, 0, group), MPI_ERR_RANK);
  EXPECT_THAT(gpuccl_last_error(), testing::AllOf(testing::HasSubstr("rank"), names_it));
  gpuccl_comm_abort(group.ranks.comm);
  EXPECT_NE(outcome(group), MPI_SUCCESS);
  EXPECT_THAT(gpuccl_last_error(), testing::AllOf(testing::HasSubstr("aborted"), names_it));
}

} // namespace
