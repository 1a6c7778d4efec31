// Calls at the edges of what MPI allows.
#include "test/mpi/groups.hpp"
#include "test/mpi/support.hpp"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <thread>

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
  NEEDS(world_size() == 3 || world_size() == 4, "needs three or four ranks");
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

TEST(Edges, AZeroSizeTypeAndFewerElementsThanRanks) {
  const Group group(Parameters{{"layout", "1x64"}, {"allreduce_algorithm", "direct"}});
  const Region buffer = Region::allocate(Memory::device, 8);
  MPI_Datatype empty = MPI_DATATYPE_NULL;
  MPI_Type_contiguous(0, MPI_INT, &empty);
  MPI_Type_commit(&empty);
  EXPECT_EQ(MPI_Bcast(buffer.start.get(), 3, empty, 0, group.ranks.comm), MPI_SUCCESS);
  EXPECT_EQ(MPI_Allgather(MPI_IN_PLACE, 0, empty, buffer.start.get(), 3, empty, group.ranks.comm),
            MPI_SUCCESS);
  MPI_Type_free(&empty);
  group.expect(spec_of(gpuccl_allreduce, 1), path("direct", "zero-copy"));
}

// Field fault: ranks with a derived type go to another component, and the rest do not.
TEST(Edges, OnlyTheRootHasADerivedTypeOrOnlyTheOthers) {
  const Group group(Parameters{{"layout", "1x1"}});
  for (const gpuccl_kind kind : {gpuccl_gather, gpuccl_gatherv, gpuccl_scatter, gpuccl_scatterv,
                                 gpuccl_allgather, gpuccl_bcast}) {
    for (const bool at_root : {true, false}) {
      Spec spec = spec_of(kind, 50 * group_elements);
      spec.element = &element_named("double");
      spec.send.layout = spec.recv.layout =
          (world_rank() == 0) == at_root ? Layout::vector : Layout::dense;
      group.expect(spec, path("fused", "zero-copy"));
    }
  }
}

// Field fault: a receive buffer that only the root has is written on the others. Every Trial passes
// null or junk for such a buffer.
TEST(Edges, AnIgnoredBufferStaysAsItIs) {
  for (const std::string layout : {"1x1", "64x1"}) {
    const Group group(Parameters{{"layout", layout}});
    const Region all = Region::allocate(Memory::device, kib * (world_size() + 1));
    const Region tiny = Region::allocate(Memory::device, 1);
    char canary = 42;
    tiny.upload(&canary);
    char *own = all.start.get();
    char *roots = world_rank() == 0 ? own + kib : tiny.start.get();
    MPI_Comm comm = group.ranks.comm;
    EXPECT_EQ(MPI_Reduce(own, roots, kib, MPI_INT8_T, MPI_MAX, 0, comm), MPI_SUCCESS);
    EXPECT_EQ(MPI_Gather(own, kib, MPI_CHAR, roots, kib, MPI_CHAR, 0, comm), MPI_SUCCESS);
    EXPECT_EQ(MPI_Scatter(roots, kib, MPI_CHAR, own, kib, MPI_CHAR, 0, comm), MPI_SUCCESS);
    tiny.download(&canary);
    EXPECT_EQ(canary, 42);
  }
}

TEST(Edges, ARankWithNoNeighboursMayStayAwayFromABlockingCall) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const int first : {0, 1}) {
    const Group group(make_ring_from(first), {{"layout", "1x1"}});
    for (const gpuccl_kind kind : {gpuccl_neighbor_allgather, gpuccl_neighbor_alltoall}) {
      const bool away = world_rank() < first;
      group.expect(spec_of(kind, away ? 0 : 100), away         ? ""
                                                  : first == 0 ? path("fused", "zero-copy")
                                                               : path("stock", "staged"));
    }
  }
}

TEST(Edges, ARegularTypeTakesNoMemoryForEachPiece) {
  NEEDS(world_size() == 2, "runs with two ranks");
  constexpr int pieces = 1 << 23;
  std::vector<char> bytes(size_t{2} * pieces, static_cast<char>(world_rank() + 1));
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(pieces, 1, 2, MPI_BYTE, &every_other);
  MPI_Type_commit(&every_other);
  const auto peak_kib = [] {
    std::ifstream status("/proc/self/status");
    std::string word;
    while (status >> word && word != "VmHWM:") {
    }
    return *std::istream_iterator<int64_t>(status);
  };
  std::ofstream("/proc/self/clear_refs") << "5";
  const int64_t before = peak_kib();
  MPI_Bcast(bytes.data(), 1, every_other, 0, Group().ranks.comm);
  EXPECT_LT(peak_kib() - before, pieces / 1024 * 8);
  EXPECT_EQ(std::ranges::count(bytes, 1), world_rank() == 0 ? 2 * pieces : pieces);
  MPI_Type_free(&every_other);
}

// Field fault: narrow counters wrap while one rank lags. All start 256 short of 2^32.
TEST(Edges, CountersPassTwoToThe32WhileARankLags) {
  NEEDS(world_size() == 2 || world_size() == 3, "needs two or three ranks");
  for (const Way &way : ways()) {
    const Group group(way.parameters);
    const Region send = Region::allocate(Memory::device, mib);
    const Region recv = Region::allocate(Memory::device, mib);
    for (int call = 0; call < scaled_down(400); ++call) {
      std::this_thread::sleep_for(std::chrono::milliseconds(world_rank() == 1 && call % 32 == 0));
      Spec spec = spec_of(call % 3 == 0 ? gpuccl_allreduce : gpuccl_bcast, call % 2 == 0 ? 1 : 900);
      spec.send.allocate = [&](size_t bytes) { return send.part(0, bytes); };
      spec.recv.allocate = [&](size_t bytes) { return recv.part(0, bytes); };
      // Through the arena, a Bcast may be quicker as a schedule.
      group.expect(spec, spec.kind == gpuccl_allreduce ? way.path : "");
    }
  }
}

} // namespace
