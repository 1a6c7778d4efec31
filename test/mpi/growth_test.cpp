// Ten times the usual numbers of requests, communicators, calls and early ranks. What grows faster
// than they do ends at the time limit. test/job runs each.
#include "test/mpi/groups.hpp"
#include "test/mpi/stream_support.hpp"

#include <filesystem>
#include <fstream>
#include <sys/resource.h>
#include <thread>

namespace {

int64_t peak_resident_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

TEST(GrowthScenario, FortyThousandRequests) {
  constexpr int count = 40000;
  for (const Memory memory : {Memory::host, Memory::device}) {
    const Words words(count, world_rank() == 0 ? 1 : 0, allocator(memory));
    std::vector<MPI_Request> requests(count);
    for (int index = 0; index < count; ++index) {
      MPI_Iallreduce(MPI_IN_PLACE, words.data() + index, 1, MPI_UINT64_T, MPI_MAX, MPI_COMM_WORLD,
                     &requests[index]);
    }
    EXPECT_EQ(MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE), MPI_SUCCESS);
    EXPECT_TRUE(last_path().ends_with("pml")) << last_path();
    EXPECT_TRUE(words.count_from(1));
  }
}

TEST(GrowthScenario, TwoThousandCommunicators) {
  constexpr int count = 2000;
  constexpr rlimit usual{1024, 1024};
  setrlimit(RLIMIT_NOFILE, &usual);
  const Words words(count, world_rank() == 0 ? 1 : 0);
  std::vector<MPI_Comm> comms(count);
  std::vector<MPI_Request> requests(count);
  for (MPI_Comm &comm : comms) {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  }
  for (int index = 0; index < count; ++index) {
    MPI_Iallreduce(MPI_IN_PLACE, words.data() + index, 1, MPI_UINT64_T, MPI_MAX, comms[index],
                   &requests[index]);
  }
  EXPECT_LT(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}), 200);
  MPI_Waitall(count, requests.data(), MPI_STATUSES_IGNORE);
  EXPECT_FALSE(last_path().starts_with("stock")) << last_path();
  EXPECT_TRUE(words.count_from(1));
}

TEST(GrowthScenario, EarlyRanks) {
  const Ranks ranks(MPI_COMM_WORLD);
  Trial trial(spec_of(gpuccl_gatherv, 15 * kib, Memory::host), ranks);
  Group::expect(trial);
  const int64_t before = peak_resident_kib();
  std::this_thread::sleep_for(std::chrono::seconds(world_rank() == 1 ? 1 : 0));
  for (int call = 0; call < 250; ++call) {
    trial.run();
  }
  EXPECT_EQ(trial.check(), "");
  EXPECT_TRUE(last_path().starts_with("exchange")) << last_path();
  EXPECT_LT(peak_resident_kib() - before, 8 << 10);
}

// The job has a point-to-point whose tags are short.
TEST(GrowthScenario, MoreCallsThanTags) {
  int *most = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void *>(&most), &found);
  NEEDS(*most < 1 << 24, "needs pml ucx");
  const auto make = [](MPI_Request &request) {
    return HARNESS_INIT(Barrier)(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
  };
  for (int call = 0; call <= *most; ++call) {
    MPI_Request request = MPI_REQUEST_NULL;
    make(request);
    if (call % 4096 == 0) {
      MPI_Start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      int stray = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &stray, MPI_STATUS_IGNORE);
      EXPECT_EQ(stray, 0);
    }
    MPI_Request_free(&request);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

int own_mappings() {
  int count = 0;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    count += line.find("memfd:gpuccl") != std::string::npos ? 1 : 0;
  }
  return count;
}

TEST(GrowthScenario, SpawnedWorkers) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm_get_parent(&other);
  const bool is_worker = other != MPI_COMM_NULL;
  const std::string self = std::filesystem::read_symlink("/proc/self/exe");
  std::string filter = "--gtest_filter=GrowthScenario.SpawnedWorkers";
  std::array<char *, 2> arguments{filter.data(), nullptr};
  const Words words(100000, is_worker ? 1 : 0, allocator(unmappable()));
  int early = 0;
  for (int round = 0; round < (is_worker ? 1 : 8); ++round) {
    if (!is_worker) {
      MPI_Comm_spawn(self.c_str(), arguments.data(), 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &other,
                     MPI_ERRCODES_IGNORE);
    }
    MPI_Comm both = MPI_COMM_NULL;
    MPI_Intercomm_merge(other, is_worker ? 1 : 0, &both);
    MPI_Allreduce(MPI_IN_PLACE, words.data(), words.count(), MPI_UINT64_T, MPI_MAX, both);
    EXPECT_FALSE(last_path().starts_with("stock")) << last_path();
    EXPECT_TRUE(words.count_from(1));
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
    early = round <= 1 ? own_mappings() : early;
  }
  // The last two workers may not have ended yet.
  EXPECT_LE(own_mappings(), early + 3);
}

} // namespace
