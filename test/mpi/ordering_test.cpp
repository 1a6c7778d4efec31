// Order against the program's kernels and messages, and calls that ranks get wrong.
#include "test/mpi/support.hpp"

namespace {

// Field fault: MPI does not wait for the program's kernels.
TEST(Ordering, FollowsTheDefaultStreamAndShowsOnEveryStream) {
  std::vector<Way> all = ways();
  all.push_back({"staged", {{"allreduce_algorithm", "stock"}}, path("stock", "staged")});
  constexpr int count = 50000;
  constexpr size_t bytes = count * sizeof(int);
  for (const Way &way : all) {
    const Group group(way.parameters);
    group.expect(spec_of(gpuccl_allreduce, 1)); // Set-up would wait for the kernels by accident.
    const auto filled = [&](int value) {
      Region region = Region::allocate(Memory::device, bytes);
      region.upload(reinterpret_cast<const char *>(std::vector(count, value).data()));
      return region;
    };
    const Region input = filled(world_rank() + 1);
    const Region junk = filled(-7);
    const Region send = filled(-1);
    const Region recv = filled(-2);
    program().use_gpu_of(send.start.get());
    for (int late = -1; late < std::min(world_size(), 2); ++late) {
      if (world_rank() == late) {
        program().slow_copy(input.start.get(), send.start.get(), bytes, 20, nullptr);
        program().slow_copy(junk.start.get(), recv.start.get(), bytes, 20, nullptr);
      } else if (late >= 0) {
        send.upload(reinterpret_cast<const char *>(std::vector(count, world_rank() + 1).data()));
      }
      MPI_Allreduce(send.start.get(), recv.start.get(), count, MPI_INT, MPI_SUM, group.ranks.comm);
      EXPECT_EQ(last_path(), way.path);
      const std::vector sums(count,
                             late < 0 ? -world_size() : world_size() * (world_size() + 1) / 2);
      std::vector<int> result(count);
      program().read_unordered(recv.start.get(), reinterpret_cast<char *>(result.data()), bytes);
      EXPECT_TRUE(result == sums) << way.name << ", at once";
      recv.download(reinterpret_cast<char *>(result.data()));
      EXPECT_TRUE(result == sums) << way.name << ", after the default stream";
      send.upload(reinterpret_cast<const char *>(std::vector(count, -1).data()));
    }
  }
}

// Field fault: one progress engine starves the other.
TEST(Ordering, PointToPointMovesDuringACollective) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group;
  for (int call = 0; call < 2; ++call) {
    std::vector<char> message(8 * mib, static_cast<char>(world_rank()));
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(message.data(), 8 * mib, MPI_CHAR, world_rank() == 0 ? 1 : MPI_PROC_NULL, 5,
              MPI_COMM_WORLD, &request);
    if (world_rank() == 1) {
      MPI_Ssend(message.data(), 8 * mib, MPI_CHAR, 0, 5, MPI_COMM_WORLD);
    }
    group.expect(spec_of(gpuccl_allreduce, 1000));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(message.back(), world_rank() == 0 ? 1 : world_rank());
  }
}

TEST(Ordering, FirstUseDuringAnIdup) {
  const Group group;
  MPI_Comm copy = MPI_COMM_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Comm_idup(group.ranks.comm, &copy, &request);
  for (int done = 0, polls = 0; world_rank() == 0 && polls < 1000; ++polls) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  group.expect(spec_of(gpuccl_allreduce, 1000));
  MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
  Group(copy).expect(spec_of(gpuccl_alltoall, 1000));
}

TEST(Mistakes, RanksInDifferentCallsAllGetAnErrorAndMayGoOn) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group;
  const bool odd = world_rank() == 1;
  for (const Spec &spec : {Spec{.count = odd ? 11U : 10U}, Spec{.op = odd ? Op::max : Op::sum},
                           Spec{.kind = main_kinds.at(odd ? 1 : 0)}}) {
    EXPECT_EQ(Trial(spec, group.ranks).run(), MPI_ERR_NOT_SAME);
  }
  group.expect(spec_of(gpuccl_allreduce, 10));
}

TEST(Mistakes, ABadOrDifferingParameterOnOneRankIsAnErrorOnAll) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const auto &[name, value] :
       Parameters{{"layout", "2x2"}, {"alltoall_algorithm", "stock"}, {"zero_copy", "maybe"}}) {
    const Group group(world_rank() == 1 ? Parameters{{name, value}} : Parameters{});
    for (int call = 0; call < 2; ++call) {
      EXPECT_EQ(Trial({}, group.ranks).run(), MPI_ERR_ARG) << name;
    }
    MPI_Comm copy = MPI_COMM_NULL;
    EXPECT_EQ(MPI_Comm_dup(group.ranks.comm, &copy), MPI_SUCCESS);
    MPI_Comm_free(&copy);
  }
}

} // namespace
