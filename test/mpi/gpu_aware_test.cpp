// gpuccl in an Open MPI that handles device buffers itself.
#include "test/mpi/stream_support.hpp"

namespace {

bool mpi_takes_device_buffers() {
#if defined(MPIX_ROCM_AWARE_SUPPORT) && MPIX_ROCM_AWARE_SUPPORT
  return on_gpu() && MPIX_Query_rocm_support() != 0;
#elif defined(MPIX_CUDA_AWARE_SUPPORT) && MPIX_CUDA_AWARE_SUPPORT
  return on_gpu() && MPIX_Query_cuda_support() != 0;
#else
  return false;
#endif
}

TEST(GpuAwareMpi, KeepsItsPointToPointOnBuffersThatGpucclHasMapped) {
  NEEDS(mpi_takes_device_buffers(), "needs a GPU, and an Open MPI that is aware of it");
  const Group group(Parameters{{"layout", "1x1"}});
  const int size = world_size();
  const int next = (world_rank() + 1) % size;
  const int previous = (world_rank() + size - 1) % size;
  for (const size_t count : {size_t{4}, mib}) {
    const Words sent(count, world_rank());
    const Words received(count);
    const Words largest(count);
    std::array<MPI_Request, 2> requests{};
    MPI_Irecv(received.data(), received.count(), MPI_UINT64_T, previous, 0, group.ranks.comm,
              requests.data());
    MPI_Isend(sent.data(), sent.count(), MPI_UINT64_T, next, 0, group.ranks.comm, &requests[1]);
    MPI_Allreduce(sent.data(), largest.data(), sent.count(), MPI_UINT64_T, MPI_MAX,
                  group.ranks.comm);
    EXPECT_EQ(last_path(), path("fused", "zero-copy"));
    EXPECT_EQ(MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
    EXPECT_TRUE(received.count_from(previous));
    EXPECT_TRUE(largest.count_from(size - 1));
  }
}

TEST(GpuAwareMpi, IsHandedDeviceMemoryAcrossNodes) {
  NEEDS(mpi_takes_device_buffers() && world_size() > 1 && Controls::get("gpudirect") == "1",
        "needs two ranks, a GPU-aware Open MPI, and coll_gpuccl_gpudirect=1");
  const Group group(Parameters{{"layout", "2x4"}, {"net", "pml"}});
  for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_alltoallv}) {
    group.expect(spec_of(kind, 1300021));
    EXPECT_TRUE(last_path().ends_with("pml+gpudirect")) << last_path();
  }
}

} // namespace
