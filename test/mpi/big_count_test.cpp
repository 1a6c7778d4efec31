// MPI's calls with counts beyond an int.
#include "test/mpi/stream_support.hpp"

#include <climits>

namespace {

using WideCounts = OnStream;

TEST_F(WideCounts, OfAReduceScatterOnAStreamAreReadAtTheirOwnWidth) {
  const Group group;
  std::vector<MPI_Count> counts(size_);
  std::iota(counts.begin(), counts.end(), 1);
  const Words sent(size_ * (size_ + 1) / 2, me_);
  const Words received(me_ + 1);
  EXPECT_EQ(gpuccl_reduce_scatter_enqueue_c(sent.data(), received.data(), counts.data(),
                                            MPI_UINT64_T, MPI_MAX, group.ranks.comm, stream_),
            MPI_SUCCESS);
  EXPECT_EQ(outcome(group), MPI_SUCCESS);
  EXPECT_TRUE(received.count_from(size_ - 1 + me_ * (me_ + 1) / 2));
}

#if OMPI_MAJOR_VERSION >= 6

TEST(BigCounts, AllreduceOfMoreThanAnIntCanCount) {
  NEEDS_FULL_SCALE();
  NEEDS(world_size() == 2, "runs with two ranks, for its memory");
  const Group group(Parameters{{"layout", "1x1"}});
  const MPI_Count count = MPI_Count{INT_MAX} + 9;
  const Region buffer = Region::allocate(Memory::device, count);
  const Region tail = buffer.part(count - 1, 1);
  char value = static_cast<char>(world_rank() + 3);
  tail.upload(&value);
  EXPECT_EQ(MPI_Allreduce_c(MPI_IN_PLACE, buffer.start.get(), count, MPI_INT8_T, MPI_SUM,
                            group.ranks.comm),
            MPI_SUCCESS);
  EXPECT_TRUE(last_path().starts_with("fused")) << last_path();
  tail.download(&value);
  EXPECT_EQ(value, 7);
}

TEST(BigCounts, WideArraysReachTheKernelsAndTheStockComponent) {
  const int size = world_size();
  const std::vector<MPI_Count> ones(size, 1);
  std::vector<MPI_Aint> backwards(size);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  for (const char *algorithm : {"fused", "stock"}) {
    const Group group({{"layout", "1x1"}, {"alltoallv_algorithm", algorithm}});
    const Words sent(size, Word{100} * world_rank());
    const Words received(size);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ialltoallv_c(sent.data(), ones.data(), backwards.data(), MPI_UINT64_T, received.data(),
                     ones.data(), backwards.data(), MPI_UINT64_T, group.ranks.comm, &request);
    EXPECT_EQ(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_SUCCESS);
    EXPECT_TRUE(last_path().starts_with(algorithm)) << last_path();
    for (int rank = 0; rank < size; ++rank) {
      EXPECT_EQ(received.read()[backwards[rank]], Word{100} * rank + backwards[world_rank()]);
    }
  }
}

#else

TEST(BigCounts, All) { GTEST_SKIP() << "needs Open MPI 6"; }

#endif

} // namespace
