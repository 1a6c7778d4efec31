// Ranks whose buffers are in different kinds of memory.
#include "test/mpi/support.hpp"

#include <algorithm>

namespace {

// Field fault: each rank picks a path from its own pointers.
TEST(Placement, AllMixesOfHostAndDeviceOnThreeRanks) {
  NEEDS(world_size() == 3, "needs exactly three ranks");
  const Group group(Parameters{{"layout", "1x1"}});
  for (unsigned mask = 0; mask < 64; ++mask) {
    SCOPED_TRACE(mask);
    const unsigned mine = mask >> 2 * world_rank();
    for (const gpuccl_kind kind :
         {gpuccl_allreduce, gpuccl_alltoall, gpuccl_bcast, gpuccl_gather}) {
      for (const size_t bytes : {size_t{8}, 4 * mib}) {
        Spec spec = spec_of(kind, bytes / 4);
        spec.root = static_cast<int>(mask % 3);
        spec.send.allocate = allocator((mine & 1) != 0 ? Memory::device : Memory::host);
        spec.recv.allocate = allocator((mine & 2) != 0 ? Memory::device : Memory::host);
        group.expect(spec);
        if (mask != 0 && (kind == gpuccl_allreduce || kind == gpuccl_alltoall)) {
          EXPECT_TRUE(last_path().starts_with(path("fused", ""))) << last_path();
          EXPECT_EQ(last_path().ends_with("shm"), mask != 63) << last_path();
        }
      }
    }
  }
}

TEST(Placement, RandomMixesOfEveryKindOnEveryWay) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    const Group group(way.parameters);
    for (int round = 0; round < 16; ++round) {
      Spec spec = spec_of(main_kinds.at(round % 2),
                          round % 8 < 6 ? 1 + mix(round, 1) % 9000
                                        : 1200007 / (1 + round % 2 * (world_size() - 1)));
      const uint64_t random = mix(spec.seed, world_rank());
      spec.in_place = spec.seed % 3 == 0;
      spec.send.allocate = allocator(static_cast<Memory>(random % 5));
      spec.recv.allocate =
          allocator(world_rank() == round % world_size() ? Memory::device
                                                         : static_cast<Memory>(random / 5 % 5));
      group.expect(spec);
      EXPECT_FALSE(last_path().starts_with("stock")) << last_path();
    }
  }
}

TEST(Placement, MemoryThatCannotBeExportedGoesThroughTheArena) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const auto &[layout, algorithm] : Parameters{{"1x1", "fused"}, {"1x64", "direct"}}) {
    const Group group(hand_fused({{"layout", layout}}));
    for (const Memory memory : {unmappable(), Memory::managed}) {
      for (const gpuccl_kind kind : main_kinds) {
        group.expect(spec_of(kind, 70001, memory), path(algorithm, "arena"));
      }
    }
  }
}

// Field fault: an IPC handle covers one physical chunk of mapped virtual memory.
TEST(Placement, VirtualMemoryOverSeveralChunks) {
  NEEDS(world_size() > 1, "needs two ranks");
  constexpr size_t bytes = 6 * mib;
  program().use_gpu_of(Region::allocate(Memory::device, 1).start.get());
  char *range = program().map_chunks(bytes);
  NEEDS(range != nullptr, "needs an NVIDIA GPU");
  const Region chunks{
      {range, [](char *start) { program().unmap_chunks(start, bytes); }}, bytes, true};
  const Group group(hand_fused({{"layout", "1x1"}}));
  for (int round = 0; round < 2; ++round) {
    Spec spec = spec_of(gpuccl_allreduce, 5 * mib / 4);
    spec.in_place = true;
    spec.recv.allocate = [&](size_t length) { return chunks.part(0, length); };
    group.expect(spec, path("fused", "arena"));
    program().remap_chunk(range);
  }
  // Then beside every other kind.
  for (int round = 0; round < 10; ++round) {
    Spec spec = spec_of(main_kinds.at(round % 2), 5 * mib / 4 / world_size(),
                        static_cast<Memory>((round / 2 + world_rank()) % 5));
    if (world_rank() == round % world_size()) {
      spec.recv.allocate = [&](size_t length) { return chunks.part(0, length); };
    }
    group.expect(spec);
    EXPECT_TRUE(last_path().starts_with("fused")) << last_path();
  }
}

// Field fault: managed memory's pages move.
TEST(Placement, ManagedMemoryThatTheCpuTouchedLastOnOneRank) {
  NEEDS(on_gpu(), "needs a GPU");
  constexpr int count = 300000;
  const Group group;
  const Region buffer = Region::allocate(Memory::managed, count * sizeof(int));
  const Region input = Region::allocate(Memory::device, buffer.bytes);
  auto *on_cpu = reinterpret_cast<int *>(buffer.start.get());
  std::vector values(count, world_rank() + 1);
  input.upload(reinterpret_cast<char *>(values.data()));
  program().use_gpu_of(input.start.get());
  if (world_rank() == 0) {
    std::ranges::copy(values, on_cpu);
  } else {
    program().slow_copy(input.start.get(), buffer.start.get(), buffer.bytes, 0, nullptr);
  }
  MPI_Allreduce(MPI_IN_PLACE, on_cpu, count, MPI_INT, MPI_SUM, group.ranks.comm);
  EXPECT_FALSE(last_path().starts_with("stock"));
  const int sum = world_size() * (world_size() + 1) / 2;
  EXPECT_EQ(std::count(on_cpu, on_cpu + count, sum), count);
  program().slow_copy(buffer.start.get(), input.start.get(), buffer.bytes, 0, nullptr);
  input.download(reinterpret_cast<char *>(values.data()));
  EXPECT_EQ(std::ranges::count(values, sum), count);
}

// Field fault: a handle opens at the allocation's base, so all views read its first bytes.
TEST(Placement, ViewsOfOneAllocation) {
  for (const Way &way : ways()) {
    const Group group(way.parameters);
    const Region pool = Region::allocate(Memory::device, 4 * mib + 12345);
    const auto view = [&](size_t index) {
      return [&, index](size_t bytes) {
        return pool.part((index + world_rank()) % 4 * mib + size_t{52} * world_rank(), bytes);
      };
    };
    Trial reduce({.kind = gpuccl_allreduce, .count = 9001, .send = {view(0)}, .recv = {view(1)}},
                 group.ranks);
    Trial exchange(
        {.kind = gpuccl_alltoall, .count = 9001, .seed = 2, .send = {view(2)}, .recv = {view(3)}},
        group.ranks);
    Group::expect(reduce, way.path);
    Group::expect(exchange, way.path);
    EXPECT_EQ(reduce.check(), "");
  }
}

TEST(Placement, SmallHostCallsAreInlineAndLargeOnesGoToTheStockComponent) {
  NEEDS(Controls::get("device") != "cpu", "coll_gpuccl_device=cpu takes all host calls");
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group;
  for (const gpuccl_kind kind : main_kinds) {
    for (const bool in_place : {false, true}) {
      for (const size_t count : {1, 18, 19, 200, 50000}) {
        Spec spec = spec_of(kind, count, Memory::host);
        spec.in_place = in_place;
        group.expect(spec, count < 50000 ? "inline device=cpu transports=shm"
                                         : "stock device=cpu transports=host");
      }
    }
  }
}

} // namespace
