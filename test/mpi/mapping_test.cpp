// Peers' mappings of the program's memory: never stale, and never a leak.
#include "test/mpi/support.hpp"

#include <set>
#include <thread>

namespace {

using namespace std::chrono_literals;

/// Once all ranks are here, and earlier tests' mappings have gone.
int64_t settled_use() {
  MPI_Barrier(MPI_COMM_WORLD);
  std::this_thread::sleep_for(1s);
  const int64_t used = device_bytes_in_use();
  MPI_Barrier(MPI_COMM_WORLD);
  return used;
}

Spec in_place_within(const Region &region, size_t bytes) {
  Spec spec = spec_of(gpuccl_allreduce, bytes / 4);
  spec.in_place = true;
  spec.recv.allocate = [&region](size_t length) { return region.part(0, length); };
  return spec;
}

// Field faults: a cache keyed by address gives old data, and cached mappings pile up.
TEST(Mapping, FollowsAThousandReallocations) {
  NEEDS(world_size() == 2 || world_size() == 3, "needs two or three ranks");
  const Group group(Parameters{{"layout", "1x1"}});
  Region region = Region::allocate(Memory::device, 8 * mib);
  group.expect(in_place_within(region, 64));
  const int64_t before = settled_use();
  std::set<char *> addresses;
  int64_t peak = 0;
  for (size_t round = 0; round < 1000; ++round) {
    // The same size, then growing, then shrinking, and at last only on one rank.
    const size_t step = round % 250 / 50;
    const size_t bytes = (round < 250 || round >= 750 ? 4
                          : round < 500               ? 4 + step
                                                      : 8 - step) *
                         mib;
    if (round < 750 || world_rank() == 1) {
      region = {};
      region = Region::allocate(Memory::device, bytes);
    }
    addresses.insert(region.start.get());
    group.expect(in_place_within(region, 256), path("fused", "zero-copy"));
    peak = round % 50 == 0 ? std::max(peak, device_bytes_in_use()) : peak;
  }
  EXPECT_LT(addresses.size(), 500U) << "addresses did not repeat, so this proved nothing";
  EXPECT_LE(peak - before, static_cast<int64_t>(16 * mib * world_size()));
}

TEST(Mapping, OfAFreedBufferClosesWithinASecondWithNoMpiCall) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const Group group(Parameters{{"layout", "1x64"}});
  group.expect(spec_of(gpuccl_alltoall, 16));
  const int64_t before = settled_use();
  Region region = Region::allocate(Memory::device, 24 * mib);
  group.expect(in_place_within(region, mib), path("direct", "zero-copy"));
  // Still there after many sweeps, with the peer's.
  EXPECT_GE(settled_use() - before, static_cast<int64_t>(48 * mib));
  region = {};
  std::this_thread::sleep_for(1s);
  EXPECT_LE(device_bytes_in_use() - before, static_cast<int64_t>(4 * mib));
}

// Field fault: a loop of allocate, communicate and free runs the GPU out of memory.
TEST(Mapping, OfMostOfTheGpuIsGoneWhenTheCallReturns) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const Group group(Parameters{{"layout", "1x1"}});
  group.expect(spec_of(gpuccl_allreduce, 16, unmappable()));
  const int64_t before = settled_use();
  const size_t huge = device().free_bytes() / 10 * 6;
  std::set<std::string> paths;
  for (const size_t bytes : {kib, 300 * mib, kib}) {
    const Region region = Region::allocate(Memory::device, world_rank() == 1 ? huge : bytes + kib);
    group.expect(in_place_within(region, bytes));
    paths.insert(last_path());
    if (world_rank() == 0 && !on_gpu()) {
      EXPECT_LT(device_bytes_in_use() - before, static_cast<int64_t>(huge));
    }
  }
  EXPECT_TRUE(paths.contains(path("fused", "arena")));
  // Under MPS the arena is the cheaper way at this size too.
  if (!on_gpu() || device().facts().time_sliced) {
    EXPECT_TRUE(paths.contains(path("fused", "zero-copy")));
  }
}

TEST(Mapping, KeptBetweenCallsCoversASixteenthOfTheGpuAtMost) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const Group group(Parameters{{"layout", "1x1"}});
  group.expect(spec_of(gpuccl_allreduce, 16, unmappable()));
  const int64_t before = settled_use();
  const size_t sixteenth = device().facts().memory_bytes / 16;
  std::vector<Region> regions;
  for (int i = 0; i < 12; ++i) {
    regions.push_back(Region::allocate(Memory::device, sixteenth / 8));
    group.expect(in_place_within(regions.back(), kib), i == 0 ? path("fused", "zero-copy") : "");
  }
  regions.clear();
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_LE(device_bytes_in_use() - before, static_cast<int64_t>(sixteenth));
}

// A call that is made three times running reuses its launches, which must not outlive what they
// use.
TEST(Mapping, ARepeatedCallFollowsEveryChangeOfItsBuffers) {
  for (const std::string layout : {"1x1", "1x64"}) {
    const Group group(Parameters{{"layout", layout}});
    for (const Memory memory : {Memory::device, unmappable()}) {
      const Memory mine = world_rank() == 0 ? memory : Memory::device;
      Region region = Region::allocate(mine, mib);
      size_t offset = 0;
      for (int round = 0; round < 48; ++round) {
        // Every fourth call, one rank moves within its buffer, or gets a new one.
        if (round % 4 == 0 && world_rank() == round / 8 % world_size()) {
          offset = round % 8 == 0 ? offset + kib : offset;
          if (round % 8 != 0) {
            region = {};
            region = Region::allocate(mine, mib);
          }
        }
        const Region part = region.part(offset, mib - offset);
        group.expect(in_place_within(part, 300 * kib));
        EXPECT_FALSE(last_path().starts_with("stock"));
      }
    }
  }
}

} // namespace
