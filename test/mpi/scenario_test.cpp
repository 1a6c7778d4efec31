// Tests that need a fresh process, or an mpirun line of their own. test/job runs each.
#include "test/mpi/spreads.hpp"

#include "api/gpuccl.h"

#include <cfenv>
#include <csignal>
#include <dlfcn.h>
#include <fstream>
#include <list>
#include <sys/mman.h>
#include <thread>
#include <unistd.h>

namespace {

using namespace std::chrono_literals;

void expect_host_calls(const Group &group) {
  for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_alltoall, gpuccl_bcast}) {
    group.expect(spec_of(kind, 2, Memory::host));
    group.expect(spec_of(kind, 100000, Memory::host));
  }
}

// Field fault: GPU set-up happens in MPI_Init, before the program has chosen its GPU.
TEST(Scenario, GpuChosenLate) {
  MPI_Comm node = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  const Group group(node, {{"layout", "1x1"}});
  expect_host_calls(group);
  EXPECT_EQ(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
  EXPECT_FALSE(program().has_context());
  expect_host_calls(group);
  EXPECT_FALSE(program().has_context());

  group.expect(spec_of(gpuccl_allreduce, 1000, world_rank() == 0 ? Memory::host : Memory::device));
  if (world_rank() == 0) {
    EXPECT_FALSE(program().has_context());
  }
  group.expect(spec_of(gpuccl_allreduce, 1000), path("fused", "zero-copy"));
}

// Field fault: hooks on the allocator miss memory from before MPI_Init.
TEST(Scenario, AllocatedBeforeInit) {
  Spec spec = spec_of(gpuccl_allreduce, 1000);
  spec.in_place = true;
  spec.recv.allocate = [](size_t bytes) { return early_region().part(0, bytes); };
  Group(Parameters{{"layout", "1x1"}}).expect(spec, path("fused", "zero-copy"));
}

// Field fault: several driver queries for each pointer slow host traffic down.
TEST(Scenario, OneQueryForEachHostBuffer) {
  on_gpu();
  NEEDS(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD) != nullptr,
        "needs a CUDA driver or its stub");
  const Group group;
  for (const bool started : {false, true}) {
    if (started) {
      group.expect(spec_of(gpuccl_allreduce, 1));
    }
    group.expect(spec_of(gpuccl_allreduce, 2, Memory::host)); // Takes note of new libraries.
    for (const bool in_place : {false, true}) {
      Spec spec = spec_of(gpuccl_allreduce, 2, Memory::host);
      spec.in_place = in_place;
      const uint64_t before = cuda_pointer_queries();
      group.expect(spec);
      EXPECT_EQ(cuda_pointer_queries() - before, in_place ? 1U : 2U);
    }
  }
}

// The job has a GPU's driver, and a gpuccl that lacks its back end. The CPU cannot read such
// memory.
TEST(Scenario, NoBackEnd) {
  const Group group;
  void *memory = mmap(nullptr, mib, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  group.expect(spec_of(gpuccl_allreduce, 1, Memory::host));
  EXPECT_NE(MPI_Allreduce(MPI_IN_PLACE, memory, 100, MPI_INT, MPI_SUM, group.ranks.comm),
            MPI_SUCCESS);
  munmap(memory, mib);
}

// Field fault: a failure that the library handled stays behind as the program's last error.
TEST(Scenario, FullGpu) {
  NEEDS(on_gpu(), "needs a GPU");
  const Group group({{"layout", "1x1"}, {"zero_copy", "0"}});
  Trial trial(spec_of(gpuccl_allreduce, 1000000), group.ranks);
  Group(Parameters{{"zero_copy", "eager"}}).expect(spec_of(gpuccl_allreduce, 1));
  program().use_gpu_of(trial.send().base);
  const int current = program().current_device();
  MPI_Barrier(MPI_COMM_WORLD);
  std::vector<Region> hoard;
  while (world_rank() == 0 && device().free_bytes() > static_cast<int64_t>(40 * mib)) {
    hoard.push_back(
        Region::allocate(Memory::device, std::max<size_t>(device().free_bytes() / 2, 8 * mib)));
  }
  MPI_Barrier(MPI_COMM_WORLD);
  // The slab came with the first call.
  Group::expect(trial, path("fused", "arena"));
  EXPECT_EQ(program().take_last_error(), 0);
  EXPECT_EQ(program().current_device(), current);
}

// Field fault: scratch memory for each communicator.
TEST(Scenario, ManyCommunicators) {
  const Region anchor = Region::allocate(Memory::device, 64 * kib);
  MPI_Barrier(MPI_COMM_WORLD);
  const int64_t before = device_bytes_in_use();
  MPI_Barrier(MPI_COMM_WORLD);
  const Group settings(hand_fused({{"layout", "1x64"}, {"zero_copy", "0"}}));
  std::list<Group> groups;
  for (int i = 0; i < 1000; ++i) {
    Spec spec = spec_of(main_kinds.at(i % 2), 100);
    spec.in_place = true;
    spec.recv.allocate = [&](size_t bytes) { return anchor.part(0, bytes); };
    groups.emplace_back().expect(spec, path("direct", "arena"));
  }
  EXPECT_LE(device_bytes_in_use() - before, static_cast<int64_t>((56 + 1000) * mib * world_size()));
}

void run_threads(const Parameters &parameters, size_t most_count) {
#if defined(__SANITIZE_THREAD__)
  constexpr uint64_t rounds = 5;
#else
  constexpr uint64_t rounds = 25;
#endif
  std::list<Group> groups;
  groups.emplace_back(parameters);
  groups.resize(4);
  std::list<std::jthread> threads;
  for (const Group &group : groups) {
    threads.emplace_back([&group, most_count, thread = threads.size()] {
      for (uint64_t round = 0; round < rounds; ++round) {
        std::this_thread::sleep_for(mix(mix(thread, round), world_rank()) % 300 * 1us);
        Spec spec = spec_of(main_kinds.at(round % 2), 1 + mix(thread, round) % most_count,
                            round % 3 == 0 ? unmappable() : Memory::device);
        spec.seed = 100 * thread + round;
        spec.form = round % 5 == 4 ? Form::nonblocking : Form::blocking;
        Trial trial(spec, group.ranks);
        EXPECT_EQ(trial.start(), MPI_SUCCESS);
        std::jthread([&] { EXPECT_EQ(trial.wait(), MPI_SUCCESS); }).join();
        EXPECT_EQ(trial.check(), "");
      }
    });
  }
}

TEST(Scenario, ThreadsOnTheirOwnCommunicators) {
  for (const Way &way : ways()) {
    run_threads(way.parameters, 50000);
  }
}

TEST(Scenario, ThreadsAcrossNodes) {
  for (const Spread &spread : spreads()) {
    run_threads(spread.parameters, 200000);
    EXPECT_TRUE(last_call_used(spread.net));
  }
}

// Field fault: clean-up uses a context that is gone.
TEST(Scenario, DeviceReset) {
  const Group group(Parameters{{"layout", "1x1"}});
  for (int round = 0; round < 3; ++round) {
    group.expect(spec_of(gpuccl_allreduce, 1000), path("fused", "zero-copy"));
    group.expect(spec_of(gpuccl_alltoall, 100000, Memory::managed), path("fused", "arena"));
    group.expect(spec_of(gpuccl_alltoall, 1000, world_rank() == 0 ? Memory::host : Memory::device));
    {
      const std::shared_ptr<void> stream = streams().make_stream();
      Spec spec = spec_of(gpuccl_allreduce, 1000);
      spec.form = Form::enqueued;
      spec.stream = stream.get();
      Group().expect(spec, path("direct", "arena"));
    }
    if (world_rank() == round || round == 2) {
      program().use_gpu_of(Region::allocate(Memory::device, 1).start.get());
      forget_device();
      program().reset_device();
    }
  }
}

TEST(Scenario, DeviceResetAfterACallOnAStream) {
  {
    const std::shared_ptr<void> stream = streams().make_stream();
    Spec spec = spec_of(gpuccl_allreduce, 1000);
    spec.form = Form::enqueued;
    spec.stream = stream.get();
    const Ranks world(MPI_COMM_WORLD);
    Trial trial(spec, world);
    Group::expect(trial);
    EXPECT_TRUE(last_call_used("pml")) << last_path();
    program().use_gpu_of(trial.send().base);
  }
  forget_device();
  program().reset_device();
  std::this_thread::sleep_for(300ms);
}

// Programs trap overflow, and start a search for a minimum at the largest number.
TEST(Scenario, FloatingPointTraps) {
  const Group group;
  std::vector<double> terms(4096, std::numeric_limits<double>::max());
  std::vector<double> results(terms.size());
  std::vector counts(world_size(), 31);
  counts[0] = 32;
  feenableexcept(FE_INVALID | FE_OVERFLOW);
  MPI_Reduce_scatter(terms.data(), results.data(), counts.data(), MPI_DOUBLE, MPI_MIN,
                     group.ranks.comm);
  std::ranges::fill(terms, 1);
  std::fill(counts.begin() + 1, counts.end(), 8);
  MPI_Reduce_scatter(terms.data(), results.data(), counts.data(), MPI_DOUBLE, MPI_SUM,
                     group.ranks.comm);
  fedisableexcept(FE_ALL_EXCEPT);
  EXPECT_EQ(results[0], world_size());
  EXPECT_TRUE(last_call_used("pml")) << last_path();
}

TEST(Scenario, SplitAndFree) {
  NEEDS_FULL_SCALE();
  const auto resident_kib = [] {
    size_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return static_cast<int64_t>(pages * sysconf(_SC_PAGESIZE) / kib);
  };
  const Region buffer = Region::allocate(Memory::device, kib);
  const auto use_new = [&] {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    MPI_Allreduce(MPI_IN_PLACE, buffer.start.get(), 8, MPI_INT, MPI_MAX, comm);
    return comm;
  };
  int64_t early = 0;
  for (int round = 0; round < 10000; ++round) {
    MPI_Comm comm = use_new();
    MPI_Comm_free(&comm);
    early = round == 500 ? resident_kib() : early;
  }
  EXPECT_TRUE(last_path().ends_with("zero-copy"));
  EXPECT_LT(resident_kib() - early, 1024);

  // These stay, for MPI_Finalize to clear up. Open MPI's own share of each is counted too.
  early = resident_kib();
  for (int round = 0; round < 500; ++round) {
    use_new();
  }
  EXPECT_LT((resident_kib() - early) / 500, 32);
}

// Field fault: gpuccl is gone before the program's last collective.
TEST(Scenario, CollectiveDuringFinalize) {
  const auto last_words = [](MPI_Comm, int, void *, void *) {
    const Ranks ranks(MPI_COMM_WORLD);
    Trial trial({.kind = gpuccl_allgather, .count = 1000}, ranks);
    std::printf("In MPI_Finalize: %s\n",
                trial.run() == MPI_SUCCESS && trial.check().empty() ? "right" : "wrong");
    return MPI_SUCCESS;
  };
  int key = MPI_KEYVAL_INVALID;
  EXPECT_EQ(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_words, &key, nullptr), MPI_SUCCESS);
  EXPECT_EQ(MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr), MPI_SUCCESS);
}

TEST(Scenario, WaitingYields) {
  const Group group;
  group.expect(spec_of(gpuccl_allreduce, 1));
  const uint64_t before = yields();
  std::this_thread::sleep_for(world_rank() == 0 ? 200ms : 0ms);
  group.expect(spec_of(gpuccl_allreduce, 1));
  if (world_rank() != 0) {
    EXPECT_GT(yields() - before, 10U);
  }
}

TEST(Scenario, ErrorOnAllRanks) {
  const Group group;
  int result = MPI_SUCCESS;
  for (int call = 0; call < 20 && result == MPI_SUCCESS; ++call) {
    result = Trial({}, group.ranks).run();
  }
  const bool is_own =
      std::string(gpuccl_last_error()).find("rank " + std::to_string(world_rank()) + " on") !=
      std::string::npos;
  EXPECT_EQ(result, is_own ? MPI_ERR_OTHER : GPUCCL_ERR_REMOTE);
  EXPECT_EQ(Trial({}, group.ranks).run(), result);
  MPI_Comm copy = MPI_COMM_NULL;
  EXPECT_EQ(MPI_Comm_dup(group.ranks.comm, &copy), MPI_SUCCESS);
  MPI_Comm_free(&copy);
}

TEST(Scenario, GpusMeetLate) {
  const Group group;
  for (const int on_device : {0, 1}) {
    group.expect(
        spec_of(gpuccl_allreduce, 100, world_rank() == on_device ? Memory::device : Memory::host));
  }
  group.expect(spec_of(gpuccl_allreduce, 100), path("fused", "shm"));
}

TEST(Scenario, KilledInMidRun) {
  const Group group;
  for (int call = 0; call < 1000; ++call) {
    if (call == 5 && world_rank() == 1) {
      std::raise(SIGKILL);
    }
    group.expect(
        spec_of(gpuccl_allreduce, 100000, world_rank() == 0 ? Memory::host : Memory::device));
  }
}

} // namespace
