// Peers' mappings of the program's memory: never stale, and never a leak.
#include "api/gpuccl.h"
#include "test/mpi/groups.hpp"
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
  for (size_t round = 0; round < scaled_down<size_t>(1000); ++round) {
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
  EXPECT_LT(addresses.size(), scaled_down<size_t>(500))
      << "addresses did not repeat, so this proved nothing";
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
TEST(Mapping, OfMostOfTheGpuIsNeverMade) {
  NEEDS_FULL_SCALE();
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const Group group(hand_fused({{"layout", "1x1"}}));
  group.expect(spec_of(gpuccl_allreduce, 16, unmappable()));
  const int64_t before = settled_use();
  const size_t huge = device().free_bytes() / 10 * 6;
  MPI_Barrier(MPI_COMM_WORLD);
  for (const size_t bytes : {kib, 300 * mib, kib}) {
    const Region region = Region::allocate(Memory::device, world_rank() == 1 ? huge : bytes + kib);
    group.expect(in_place_within(region, bytes), path("fused", "arena"));
    if (world_rank() == 0 && !on_gpu()) {
      EXPECT_LT(device_bytes_in_use() - before, static_cast<int64_t>(huge));
    }
  }
}

TEST(Mapping, OfWhatFillsTheGpuIsNeverMade) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const Group group(hand_fused({{"layout", "1x1"}}));
  group.expect(spec_of(gpuccl_allreduce, 16, unmappable()));
  settled_use();
  // On the CPU back end, each process counts only its own memory.
  constexpr size_t bytes = 200 * mib;
  const bool fills = world_rank() == 1;
  Region ballast =
      fills ? Region::allocate(Memory::device, device().free_bytes() - 3 * bytes) : Region{};
  MPI_Barrier(MPI_COMM_WORLD);
  const Region region = Region::allocate(Memory::device, bytes);
  MPI_Barrier(MPI_COMM_WORLD);
  group.expect(in_place_within(region, kib), path("fused", "arena"));
  ballast = {};
  MPI_Barrier(MPI_COMM_WORLD);
  group.expect(in_place_within(region, kib), path("fused", "zero-copy"));
}

/// The transports of each of some calls on the same new buffer.
std::vector<std::string> transports_of_calls(const Group &group, const Region &region, Form form,
                                             int calls) {
  Spec spec = in_place_within(region, 64 * kib);
  spec.form = form;
  Trial trial(spec, group.ranks);
  std::vector<std::string> transports;
  for (int call = 0; call < calls; ++call, trial.refill()) {
    Group::expect(trial);
    transports.push_back(last_path().substr(last_path().rfind('=') + 1));
  }
  return transports;
}

TEST(Mapping, OfAnOrdinaryBufferWaitsUntilItComesAgain) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const auto &[layout, setting] : {std::pair{"1x1", "auto"}, {"1x64", "1"}}) {
    const Group group(hand_fused({{"layout", layout}, {"zero_copy", setting}}));
    settled_use();
    EXPECT_EQ(transports_of_calls(group, Region::allocate(Memory::device, mib), Form::blocking, 3),
              (std::vector<std::string>{"arena", "zero-copy", "zero-copy"}));
    for (int round = 0; round < 20; ++round) {
      const Region fresh = Region::allocate(Memory::device, mib);
      EXPECT_EQ(transports_of_calls(group, fresh, Form::blocking, 1)[0], "arena");
    }
  }
}

TEST(Mapping, BetweenGpusTakesARegistrationOrAPersistentRequest) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group(hand_fused({{"layout", "1x64"}, {"zero_copy", "auto"}}));
  const auto last_of_calls = [&](const Region &region, Form form) {
    return transports_of_calls(group, region, form, 20).back();
  };
  settled_use();
  const Region whole = Region::allocate(Memory::device, 8 * mib);
  const Region part = whole.part(mib * (world_rank() % 2 + 1), mib);
  EXPECT_EQ(last_of_calls(part, Form::blocking), "arena");
  EXPECT_EQ(gpuccl_register(part.start.get(), mib, group.ranks.comm), MPI_SUCCESS);
  EXPECT_EQ(transports_of_calls(group, part, Form::nonblocking, 1)[0], "zero-copy");
  EXPECT_EQ(gpuccl_deregister(part.start.get()), MPI_SUCCESS);
  EXPECT_EQ(last_of_calls(part, Form::blocking), "arena");
  EXPECT_EQ(last_of_calls(part, Form::persistent), "zero-copy");
  EXPECT_EQ(last_of_calls(part, Form::blocking), "arena");
}

TEST(Mapping, OfRegisteredMemoryServesStreamsAndEndsWithItsRegistration) {
  NEEDS(world_size() == 2, "needs exactly two ranks");
  const Group group({{"layout", "1x64"}, {"zero_copy", "auto"}});
  const std::shared_ptr<void> stream = streams().make_stream();
  Spec spec = spec_of(gpuccl_allreduce, 16);
  spec.form = Form::enqueued;
  spec.stream = stream.get();
  group.expect(spec);
  const int64_t before = settled_use();
  Region whole = Region::allocate(Memory::device, 64 * mib);
  Region part = whole.part(mib * (world_rank() + 1), 8 * mib);
  EXPECT_EQ(gpuccl_register(part.start.get(), 8 * mib, group.ranks.comm), MPI_SUCCESS);
  spec = in_place_within(part, 6 * mib);
  spec.form = Form::enqueued;
  spec.stream = stream.get();
  group.expect(spec, path("direct", "zero-copy"));
  EXPECT_EQ(gpuccl_deregister(part.start.get()), MPI_SUCCESS);
  whole = part = {};
  EXPECT_LE(settled_use() - before, static_cast<int64_t>(4 * mib));
}

TEST(Mapping, RegistersAnyMemoryButNotBeyondAnAllocation) {
  const Group group;
  for (const Memory memory : {Memory::host, Memory::pinned, unmappable()}) {
    const Region region = Region::allocate(memory, mib);
    EXPECT_EQ(gpuccl_register(region.start.get(), mib, group.ranks.comm), MPI_SUCCESS);
    group.expect(in_place_within(region, kib));
    EXPECT_EQ(gpuccl_deregister(region.start.get()), MPI_SUCCESS);
  }
  const Region region = Region::allocate(Memory::device, 4 * mib);
  EXPECT_EQ(
      gpuccl_register(region.start.get(), (world_rank() == 0 ? 5 : 4) * mib, group.ranks.comm),
      MPI_ERR_BUFFER);
  EXPECT_EQ(gpuccl_register(region.start.get(), -1, group.ranks.comm), MPI_ERR_ARG);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  EXPECT_EQ(gpuccl_deregister(region.start.get()), MPI_ERR_BUFFER);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
  group.expect(in_place_within(region, kib));
}

TEST(Mapping, IsNotNeededByShortBuffersThatCopyEnginesCarry) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group(make_grid(), {{"layout", "1x1"}, {"zero_copy", "auto"}, {"copy_engine", "1"}});
  for (int kind = 0; kind < gpuccl_reduce_local; ++kind) {
    for (const size_t count : {1, 2, 97, 4001}) {
      Spec spec = spec_of(static_cast<gpuccl_kind>(kind), count,
                          count == 2 ? unmappable() : Memory::device);
      spec.element = &element_named(count == 97 ? "int8" : "float");
      spec.form = static_cast<Form>(spec.seed % 2);
      spec.in_place = spec.seed % 3 == 0;
      spec.uneven = count == 4001;
      spec.root = static_cast<int>(spec.seed);
      const uint64_t before = launches();
      group.expect(spec, spec.uneven ? "" : path("direct", "shm+copy-engine"));
      EXPECT_TRUE(launches() == before || spec.uneven || (kind == 0 && count == 1))
          << describe(spec);
    }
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
