// Tests of several nodes that need a job of their own. test/job gives each its nodes and transport.
#include "test/mpi/spreads.hpp"
#include "test/mpi/stream_support.hpp"

#include <bit>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <thread>

namespace {

using namespace std::chrono_literals;

uint64_t number_from(const char *variable, uint64_t otherwise) {
  const char *text = std::getenv(variable);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// Makes checked calls of all sizes until one fails, and prints how. Returns its result. With
/// TEST_STREAMS, most are on a stream.
int call_until_failure(const Group &group, const std::function<void(int)> &before_call) {
  const std::shared_ptr<void> stream =
      number_from("TEST_STREAMS", 0) != 0 ? streams().make_stream() : nullptr;
  for (int call = 0;; ++call) {
    constexpr std::array<size_t, 4> counts{2, 3000, 40000, 300000};
    Spec spec = spec_of(call % 5 == 4 ? gpuccl_alltoallv : main_kinds.at(call % 2),
                        counts.at(mix(call, 1) % counts.size()));
    spec.form = stream != nullptr && call % 3 != 0 ? Form::enqueued
                : call % 3 == 0                    ? Form::nonblocking
                                                   : Form::blocking;
    spec.stream = stream.get();
    Trial trial(spec, group.ranks);
    before_call(call);
    if (const int result = trial.run(); result != MPI_SUCCESS) {
      std::printf("rank %d got %s: %s\n", world_rank(),
                  result == GPUCCL_ERR_REMOTE ? "remote" : "local", gpuccl_last_error());
      return result;
    }
    if (const std::string fault = trial.check(); !fault.empty()) {
      std::printf("wrong result: %s\n", fault.c_str());
    }
  }
}

/// Without MPI_Finalize, which would wait for the dead.
[[noreturn]] void show_that_the_gpu_works_and_leave() {
  const Ranks self(MPI_COMM_SELF);
  Trial trial(spec_of(gpuccl_allreduce, 1000), self);
  std::printf("GPU %s\n",
              trial.run() == MPI_SUCCESS && trial.check().empty() ? "usable" : "broken");
  std::fflush(stdout);
  // So that this rank's end is not the first thing that the others hear of.
  for (const auto end = std::chrono::steady_clock::now() + 150ms;
       std::chrono::steady_clock::now() < end;) {
    int found = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_SELF, &found, MPI_STATUS_IGNORE);
  }
  std::_Exit(3);
}

// Field fault: a dead rank leaves the others waiting. TEST_SEED picks the rank and the moment.
TEST(Scenario, KilledAtSomeMoment) {
  const uint64_t seed = number_from("TEST_SEED", 1);
  const Group group;
  std::jthread killer;
  call_until_failure(group, [&](int call) {
    if (call == 2 && world_rank() == static_cast<int>(seed % world_size())) {
      killer = std::jthread([=] {
        std::this_thread::sleep_for(mix(seed, 2) % 30000 * 1us);
        std::raise(SIGKILL);
      });
    }
  });
  show_that_the_gpu_works_and_leave();
}

// TEST_CUT is the command that cuts it.
TEST(Scenario, LinkCut) {
  const Group group;
  const int result = call_until_failure(group, [](int call) {
    if (call == 4 && world_rank() == 0) {
      EXPECT_EQ(std::system(std::getenv("TEST_CUT")), 0);
    }
  });
  EXPECT_EQ(result, GPUCCL_ERR_REMOTE);
}

TEST(Scenario, DeviceFaultOnRankOne) {
  const int result = call_until_failure(Group(), [](int) {});
  EXPECT_EQ(result, world_rank() == 1 ? MPI_ERR_OTHER : GPUCCL_ERR_REMOTE);
}

TEST(Scenario, LateRank) {
  const Group group;
  const bool in_stock = number_from("TEST_STOCK", 0) != 0;
  const Memory memory = in_stock ? Memory::host : Memory::device;
  group.expect(spec_of(gpuccl_allreduce, 1, memory));
  Spec spec = spec_of(gpuccl_allreduce, in_stock ? 1000000 : 1, memory);
  spec.op = number_from("TEST_OWN_OP", 0) != 0 ? Op::matrix : Op::sum;
  spec.element = &element_named("uint32");
  Trial trial(spec, group.ranks);
  std::this_thread::sleep_for(world_rank() == world_size() - 1 ? 2500ms : 0ms);
  Group::expect(trial);
  EXPECT_EQ(last_path().starts_with("stock"), in_stock);
}

TEST(Scenario, FewConnections) {
  const Ranks ranks(MPI_COMM_WORLD);
  for (const size_t count : {1, 1000000}) {
    Trial trial(spec_of(gpuccl_allreduce, count), ranks);
    Group::expect(trial);
  }
  for (const gpuccl_kind kind : {gpuccl_allgatherv, gpuccl_reduce_scatter, gpuccl_scan}) {
    for (const size_t count : {2, 2048, 40000}) {
      Spec spec = spec_of(kind, count);
      spec.uneven = true;
      Trial trial(spec, ranks);
      Group::expect(trial);
    }
  }
  for (const gpuccl_kind kind : {gpuccl_gather, gpuccl_scatter}) {
    Trial trial(spec_of(kind, 16), ranks);
    Group::expect(trial);
  }
  // Only rank 0 has a block.
  const Words block(500, world_rank());
  std::vector<int> counts(world_size());
  const std::vector<int> displacements(world_size());
  counts[0] = block.count();
  MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, block.data(), counts.data(),
                 displacements.data(), MPI_UINT64_T, MPI_COMM_WORLD);
  EXPECT_TRUE(block.count_from(0));

  const uint64_t peers = controls()->count("network_peers");
  EXPECT_GT(peers, 0U);
  EXPECT_LT(peers, 3 * std::bit_width(static_cast<unsigned>(world_size() - 1)));
}

TEST(Scenario, ProgressWhileComputing) {
  const Group group;
  for (const size_t count : {10, 300000}) {
    Spec spec = spec_of(gpuccl_allreduce, count);
    spec.form = Form::nonblocking;
    Trial trial(spec, group.ranks);
    EXPECT_EQ(trial.start(), MPI_SUCCESS);
    // No MPI call that makes progress, until the result is there.
    for (int naps = 0; naps < 2000 && !trial.check().empty(); ++naps) {
      std::this_thread::sleep_for(10ms);
    }
    EXPECT_EQ(trial.check(), "");
    EXPECT_EQ(trial.wait(), MPI_SUCCESS);
  }
  // The program is bound to one core, and the thread to a whole NUMA node.
  int cores = 0;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (cpu_set_t set;
        name == "gpuccl-progress" &&
        sched_getaffinity(std::stoi(task.path().filename()), sizeof set, &set) == 0) {
      cores = CPU_COUNT(&set);
    }
  }
  EXPECT_GE(cores, std::min<int>(std::thread::hardware_concurrency(), 2));
}

/// One call on buffers that stay, for a test that cannot afford a Trial for each.
class Soak {
public:
  bool is_right(uint64_t call) {
    const uint64_t random = mix(call, 35);
    const size_t most = random % 4096 == 0 ? most_count : random % 64 == 0 ? 10000 : 64;
    const auto count = static_cast<int>(1 + (random >> 16) % most);
    const int kind = static_cast<int>((random >> 12) % 4);
    const int root = static_cast<int>((random >> 40) % ranks_);
    const size_t sent = kind == 1 ? size_t{1} * count * ranks_ : count;
    const size_t received = kind == 1 || kind == 2 ? size_t{1} * count * ranks_ : count;
    const auto value = [&](int rank, size_t index) {
      return uint32_t(random + 7919 * rank + 31 * index);
    };
    for (size_t index = 0; index < sent; ++index) {
      values_[index] = value(me_, index);
    }
    const auto &[send, recv] = buffers_[mix(call, me_) % 4 == 0 && most < most_count ? 1 : 0];
    (kind == 3 ? recv : send).part(0, 4 * sent).upload(reinterpret_cast<char *>(values_.data()));
    if (mix(call, me_ + 100) % 512 == 0) {
      std::this_thread::sleep_for(mix(call, 1) % 300 * 1us);
    }
    make_call(kind, send.start.get(), recv.start.get(), count, root);
    recv.part(0, 4 * received).download(reinterpret_cast<char *>(values_.data()));
    bool right = true;
    for (size_t index = 0; index < received; ++index) {
      const int block = static_cast<int>(index / count);
      const uint32_t sum = ranks_ * value(0, index) + 7919 * (ranks_ * (ranks_ - 1) / 2);
      right &= values_[index] ==
               (kind == 0   ? sum
                : kind == 3 ? value(root, index)
                            : value(block, (kind == 1 ? me_ * count : 0) + index % count));
    }
    return right;
  }

private:
  static constexpr size_t most_count = 300000;

  static void make_call(int kind, char *from, char *to, int count, int root) {
    MPI_Datatype type = MPI_UINT32_T;
    switch (kind) {
    case 0: MPI_Allreduce(from, to, count, type, MPI_SUM, MPI_COMM_WORLD); break;
    case 1: MPI_Alltoall(from, count, type, to, count, type, MPI_COMM_WORLD); break;
    case 2: MPI_Allgather(from, count, type, to, count, type, MPI_COMM_WORLD); break;
    default: MPI_Bcast(to, count, type, root, MPI_COMM_WORLD);
    }
  }
  [[nodiscard]] std::array<Region, 2> make(Memory memory) const {
    return {Region::allocate(memory, 4 * values_.size()),
            Region::allocate(memory, 4 * values_.size())};
  }

  int me_ = world_rank();
  int ranks_ = world_size();
  std::vector<uint32_t> values_ = std::vector<uint32_t>(most_count * ranks_);
  std::array<std::array<Region, 2>, 2> buffers_{make(Memory::device), make(Memory::host)};
};

// Field fault: right for many calls, and then silently wrong.
TEST(Scenario, Soak) {
  Soak soak;
  const uint64_t calls = number_from("TEST_CALLS", 1000000);
  uint64_t wrong = 0;
  for (uint64_t call = 0; call < calls; ++call) {
    wrong += soak.is_right(call) ? 0 : 1;
  }
  EXPECT_EQ(wrong, 0U);
  EXPECT_GT(controls()->count("network_bytes") + controls()->count("network_peers"), 0U);
}

} // namespace
