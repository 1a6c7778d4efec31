// Allreduce and Alltoall in the kernels, on every way through the engine.
#include "test/mpi/support.hpp"

#include <span>

namespace {

TEST(Engine, ReducesEveryTypeWithExtremeValues) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    const Group group(way.parameters);
    // Other names of the same types differ only before the way is chosen.
    const size_t types = way.name == "1x1" ? elements().size() : 14;
    for (const Element &element : std::span(elements()).first(types)) {
      for (const Op op : element.ops) {
        Spec spec = spec_of(gpuccl_allreduce, 301);
        spec.element = &element;
        spec.op = op;
        spec.extreme = true;
        if (op != Op::matrix) {
          group.expect(spec, way.path);
        }
      }
    }
  }
}

TEST(Engine, TakesAnySizeInPlaceOrNot) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    const Group group(way.parameters);
    for (const gpuccl_kind kind : main_kinds) {
      const size_t blocks = kind == gpuccl_alltoall ? world_size() : 1;
      // The largest takes three rounds through the arena, and so uses a slot again.
      for (const size_t bytes : {size_t{4}, 4 * kib, 70 * kib + 4, 25 * mib / blocks + 12}) {
        for (const bool in_place : {false, true}) {
          Spec spec = spec_of(kind, bytes / 4);
          spec.in_place = in_place;
          group.expect(spec, way.path);
        }
      }
    }
  }
}

// Field fault: 16-byte accesses with no look at the pointer.
TEST(Engine, TakesAnyCountAndAlignment) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    const Group group(way.parameters);
    const Region send = Region::allocate(Memory::device, 8 * mib);
    const Region recv = Region::allocate(Memory::device, 8 * mib);
    for (size_t round = 1; round <= 78; ++round) {
      for (const gpuccl_kind kind : main_kinds) {
        Spec spec = spec_of(kind, round <= 70 ? round : 100003);
        spec.element =
            &element_named(std::array{"int8", "float", "double", "uint16"}.at(round % 4));
        spec.in_place = spec.seed % 3 == 0;
        // A third each: the same offset everywhere, any element's, and any byte's.
        const uint64_t random = mix(spec.seed, round % 3 == 0 ? 0 : world_rank());
        const size_t unit = round % 3 == 2 ? 1 : spec.element->extent();
        spec.send = {[&](size_t bytes) { return send.part(0, bytes); }, random % 16 * unit};
        spec.recv = {[&](size_t bytes) { return recv.part(0, bytes); }, random / 16 % 16 * unit};
        group.expect(spec, way.path);
      }
    }
  }
}

TEST(Engine, ObeysAForcedAlgorithm) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const std::string layout : {"1x1", "1x64"}) {
    for (const std::string algorithm : {"fused", "direct", "stock"}) {
      const Group group({{"layout", layout},
                         {"allreduce_algorithm", algorithm},
                         {"alltoall_algorithm", algorithm}});
      const bool stock = algorithm == "stock";
      for (const gpuccl_kind kind : main_kinds) {
        group.expect(spec_of(kind, 20000), path(algorithm, stock ? "staged" : "zero-copy"));
        group.expect(spec_of(kind, 20000, Memory::host),
                     algorithm + " device=cpu transports=" + (stock ? "host" : "shm"));
      }
    }
  }
}

// Field fault: libraries refuse, or crawl with, several ranks on one GPU.
TEST(Engine, RunsTenThousandSmallCallsOnASharedGpu) {
  constexpr int calls = 10000;
  const Group group(Parameters{{"layout", "1x1"}});
  std::vector<int> values(calls);
  for (int i = 0; i < calls; ++i) {
    values[i] = i * (world_rank() + 1);
  }
  const Region buffer = Region::allocate(Memory::device, calls * sizeof(int));
  buffer.upload(reinterpret_cast<char *>(values.data()));
  for (int i = 0; i < calls; ++i) {
    MPI_Allreduce(MPI_IN_PLACE, buffer.start.get() + i * sizeof(int), 1, MPI_INT, MPI_SUM,
                  group.ranks.comm);
  }
  EXPECT_EQ(last_path(), path("fused", "zero-copy"));
  buffer.download(reinterpret_cast<char *>(values.data()));
  int wrong = 0;
  for (int i = 0; i < calls; ++i) {
    wrong += static_cast<int>(values[i] != i * world_size() * (world_size() + 1) / 2);
  }
  EXPECT_EQ(wrong, 0);
}

// On two ranks, both of a ring's edges join the same pair.
TEST(Engine, NeighboursOnTheirOwnGpusTakeTheAllPairsKernel) {
  NEEDS(world_size() > 1, "needs two ranks");
  const int ranks = world_size();
  const int periodic = 1;
  MPI_Comm ring = MPI_COMM_NULL;
  MPI_Cart_create(MPI_COMM_WORLD, 1, &ranks, &periodic, 0, &ring);
  const Group group(ring, {{"layout", "1x64"}, {"zero_copy", "0"}});
  for (int kind = gpuccl_neighbor_allgather; kind <= gpuccl_neighbor_alltoallw; ++kind) {
    for (const size_t count : {3, 1001, 300000}) {
      group.expect(spec_of(static_cast<gpuccl_kind>(kind), count), path("direct", "arena"));
    }
  }
  // The last rank to come needs one launch for one round, where the pipeline always takes three.
  uint64_t fewest = UINT64_MAX;
  Trial trial(spec_of(gpuccl_neighbor_alltoall, 3), group.ranks);
  for (int call = 0; call < 200; ++call) {
    const uint64_t before = launches();
    EXPECT_EQ(trial.run(), MPI_SUCCESS);
    fewest = std::min(fewest, launches() - before);
  }
  MPI_Allreduce(MPI_IN_PLACE, &fewest, 1, MPI_UINT64_T, MPI_MIN, MPI_COMM_WORLD);
  EXPECT_TRUE(ranks == 2 ? fewest >= 2 : fewest == 1) << fewest;
}

TEST(Engine, SharesItsArenaAmongCommunicatorsOfOtherRanks) {
  NEEDS(world_size() > 2, "needs three ranks");
  const Parameters relay = hand_fused({{"layout", "1x64"}, {"zero_copy", "0"}});
  const Group all(relay);
  for (int round = 0; round < 6; ++round) {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, static_cast<int>(world_rank() > round % 2), -world_rank(),
                   &half);
    const Group some(half, relay);
    for (size_t call = 0; call < some.ranks.local.size(); ++call) {
      some.expect({.kind = main_kinds.at(round % 2), .count = 90000, .seed = call});
    }
    all.expect(spec_of(main_kinds.at(round / 3), 5000), path("direct", "arena"));
  }
}

} // namespace
