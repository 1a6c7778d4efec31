// Calls at the edges of what MPI allows.
#include "test/mpi/groups.hpp"
#include "test/mpi/support.hpp"

#include <algorithm>
#include <utility>

namespace {

constexpr auto all_forms = {Form::blocking, Form::nonblocking, Form::persistent};

// Field fault: empty buffers give IPC errors or a division by zero.
TEST(Edges, NothingToMove) {
  const Group group(make_line());
  for (int kind = 0; kind < gpuccl_kinds; ++kind) {
    for (const Form form : all_forms) {
      Trial trial({.kind = static_cast<gpuccl_kind>(kind), .count = 0, .form = form}, group.ranks);
      Group::expect(trial);
      Group::expect(trial);
    }
    group.expect(spec_of(gpuccl_allreduce, 1));
  }
}

TEST(Edges, OneRankHasNothingAndNoBuffers) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group;
  const bool idle = world_rank() == 0;
  std::vector counts(world_size(), idle ? 0 : 1);
  std::vector<int> places(world_size());
  std::ranges::generate(places, [next = 0]() mutable { return next++; });
  counts[0] = 0;
  std::vector<char> bytes(world_size(), static_cast<char>(world_rank()));
  const Region send = Region::allocate(Memory::device, bytes.size());
  const Region recv = Region::allocate(Memory::device, bytes.size());
  send.upload(bytes.data());
  recv.upload(bytes.data());
  EXPECT_EQ(MPI_Alltoallv(idle ? nullptr : send.start.get(), counts.data(), places.data(), MPI_CHAR,
                          idle ? nullptr : recv.start.get(), counts.data(), places.data(), MPI_CHAR,
                          group.ranks.comm),
            MPI_SUCCESS);
  EXPECT_EQ(last_path(), path("fused", "zero-copy"));
  recv.download(bytes.data());
  for (int rank = 0; rank < world_size(); ++rank) {
    EXPECT_EQ(bytes[rank], idle || rank == 0 ? world_rank() : rank);
  }
}

// Field fault: scratch is sized for the output, or the in-place marker reaches an inner step.
TEST(Edges, InPlaceAndLargerThanTheArena) {
  NEEDS(world_size() == 3, "needs exactly three ranks");
  const Group group({{"zero_copy", "0"}, {"layout", "1x2"}});
  for (int kind = 0; kind < gpuccl_neighbor_allgather; ++kind) {
    Spec spec = spec_of(static_cast<gpuccl_kind>(kind), 1300000);
    spec.element = &element_named("double");
    spec.in_place = spec.uneven = true;
    spec.seed = 4; // No rank is left empty.
    spec.root = 2;
    group.expect(spec);
    EXPECT_TRUE(last_path().ends_with("transports=arena")) << describe(spec) << ": " << last_path();
  }
}

// Field fault: one copy for each contiguous piece.
TEST(Edges, LaunchesDoNotGrowWithThePieces) {
  const Group group(Parameters{{"layout", "1x1"}});
  for (const Layout layout : {Layout::vector, Layout::subarray, Layout::shuffled}) {
    std::vector<uint64_t> counts;
    for (const size_t groups : {2, 2, 2000}) {
      Spec spec = spec_of(gpuccl_alltoallw, groups * group_elements);
      spec.send.layout = spec.recv.layout = layout;
      const uint64_t before = launches();
      group.expect(spec, path("fused", layout == Layout::shuffled ? "arena" : "zero-copy"));
      counts.push_back(launches() - before);
    }
    EXPECT_EQ(counts[1], counts[2]);
  }
}

TEST(Edges, ABlockThatDoesNotFitIsAnErrorOnAllRanks) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group;
  // Open MPI gives a collective request's error to the world's handler.
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  EXPECT_EQ(
      Trial({.kind = gpuccl_gatherv, .count = world_rank() == 1 ? 9U : 8U}, group.ranks).run(),
      MPI_ERR_NOT_SAME);
  EXPECT_EQ(Trial({.kind = gpuccl_bcast, .form = Form::nonblocking, .root = world_rank() % 2},
                  group.ranks)
                .run(),
            MPI_ERR_NOT_SAME);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  group.expect(spec_of(gpuccl_gatherv, 8));
}

// Field fault: products of counts and sizes that have 32 bits.
TEST(Edges, ADisplacementPastFourGibibytes) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  constexpr int far = (1 << 29) + 5;
  for (const std::string algorithm : {"fused", "stock"}) {
    const Group group(Parameters{{"alltoallv_algorithm", algorithm}});
    const Region buffer = Region::allocate(Memory::device, (far + size_t{1}) * sizeof(double));
    const std::array counts{1, 1};
    const std::array places{far, 0};
    const auto cell = [&](int block) {
      return buffer.part(places.at(block) * sizeof(double), sizeof(double));
    };
    for (int block = 0; block < 2; ++block) {
      const double value = 10 * world_rank() + block;
      cell(block).upload(reinterpret_cast<const char *>(&value));
    }
    MPI_Alltoallv(MPI_IN_PLACE, nullptr, nullptr, MPI_DATATYPE_NULL, buffer.start.get(),
                  counts.data(), places.data(), MPI_DOUBLE, group.ranks.comm);
    EXPECT_TRUE(last_path().starts_with(algorithm));
    for (int block = 0; block < 2; ++block) {
      double value = -1;
      cell(block).download(reinterpret_cast<char *>(&value));
      EXPECT_EQ(value, 10 * block + world_rank());
    }
  }
}

// Field fault: the same data gives other bits at another size.
TEST(Edges, ReproducibleSumsHaveTheSameBitsHoweverTheyAreMade) {
  constexpr size_t count = 70001;
  const auto input = [](int rank, size_t i) {
    return static_cast<float>(mix(rank, i) % 2000001) / 7.0F - 1e5F;
  };
  std::vector<float> mine(count);
  std::vector<float> in_rank_order(count);
  for (size_t i = 0; i < count; ++i) {
    mine[i] = input(world_rank(), i);
    for (int rank = 0; rank < world_size(); ++rank) {
      in_rank_order[i] += input(rank, i);
    }
  }
  for (Way way : ways()) {
    way.parameters["reproducible"] = "1";
    const Group group(way.parameters);
    for (const Memory memory : {Memory::device, Memory::managed, Memory::host}) {
      const Region buffer = Region::allocate(memory, count * sizeof(float));
      buffer.upload(reinterpret_cast<char *>(mine.data()));
      size_t at = 0;
      for (const size_t part : {1, 1001, 30000, 38999}) {
        MPI_Request request = MPI_REQUEST_NULL;
        char *first = buffer.start.get() + std::exchange(at, at + part) * sizeof(float);
        if (part % 2 == 0) {
          MPI_Allreduce(MPI_IN_PLACE, first, static_cast<int>(part), MPI_FLOAT, MPI_SUM,
                        group.ranks.comm);
        } else {
          MPI_Iallreduce(MPI_IN_PLACE, first, static_cast<int>(part), MPI_FLOAT, MPI_SUM,
                         group.ranks.comm, &request);
          MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
      }
      std::vector<float> result(count);
      buffer.download(reinterpret_cast<char *>(result.data()));
      EXPECT_TRUE(result == in_rank_order) << way.name << ", memory " << static_cast<int>(memory);
    }
  }
}

} // namespace
