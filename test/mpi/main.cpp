#include "test/mpi/support.hpp"

#include <algorithm>
#include <unistd.h>

namespace {

/// Ends the job if a test hangs, and fails a test on rank 0 if it failed on any rank.
class Referee : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo & /*test*/) override { alarm(time_limit(240).count()); }

  void OnTestPartResult(const testing::TestPartResult &result) override {
    if (result.failed() && rank_ != 0 && ++registered_ <= 10) {
      std::fprintf(stderr, "rank %d: %s:%d: %s\n", rank_,
                   result.file_name() != nullptr ? result.file_name() : "", result.line_number(),
                   result.message());
    }
  }

  // Point-to-point, so that the verdict does not rest on the code under test.
  void OnTestEnd(const testing::TestInfo &test) override {
    int failed = static_cast<int>(test.result()->Failed());
    if (rank_ != 0) {
      MPI_Ssend(&failed, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    for (int rank = 1; rank_ == 0 && rank < world_size(); ++rank) {
      MPI_Recv(&failed, 1, MPI_INT, rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      EXPECT_EQ(failed, 0) << "rank " << rank << " failed";
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }

  int rank_ = world_rank();
  int registered_ = 0;
};

void finalize() {
  controls().reset();
  MPI_Finalize();
}

} // namespace

int main(int argc, char **argv) {
  // Scenarios need a process or an mpirun line of their own, which test/job gives them.
  GTEST_FLAG_SET(filter, "-*Scenario.*");
  GTEST_FLAG_SET(color, "no");
  testing::InitGoogleTest(&argc, argv);
  const std::vector<std::string_view> flags(argv + 1, argv + argc);
  const auto has = [&](std::string_view flag) { return std::ranges::count(flags, flag) > 0; };
  if (has("--finalize-at-exit")) {
    std::atexit(finalize);
  }

  if (has("--allocate-first")) {
    early_region() = Region::allocate(Memory::device, mib);
  }

  // The nodes of coll_gpuccl_layout meet on loopback, as those of a real network would.
  setenv("UCX_TLS", "tcp", 0);
  setenv("UCX_NET_DEVICES", "lo", 0);

  // Most tests use each buffer once. Those of whole programs and of mappings go back to `auto`.
  setenv("OMPI_MCA_coll_gpuccl_zero_copy", "eager", 0);

  int level = 0;
  MPI_Init_thread(&argc, &argv, has("--threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  controls().emplace();
  testing::TestEventListeners &listeners = testing::UnitTest::GetInstance()->listeners();
  if (world_rank() != 0) {
    delete listeners.Release(listeners.default_result_printer());
  }
  listeners.Append(new Referee);
  const int status = RUN_ALL_TESTS();
  if (!has("--finalize-at-exit")) {
    finalize();
  }
  return status;
}
