// Calls move while the program computes, and communicators neither wait for each other nor take
// much memory. A rank that "computes" here waits for a file, outside MPI.
#include "test/mpi/spreads.hpp"
#include "test/mpi/stream_support.hpp"

#include <filesystem>
#include <fstream>
#include <list>
#include <thread>

#include <unistd.h>

namespace {

using namespace std::chrono_literals;

class Independence : public OnStream {
protected:
  void SetUp() override {
    int process = getpid();
    MPI_Bcast(&process, 1, MPI_INT, 0, MPI_COMM_WORLD);
    flag_ = std::filesystem::temp_directory_path() / ("gpuccl-flag-" + std::to_string(process));
  }
  void TearDown() override {
    MPI_Barrier(MPI_COMM_WORLD);
    std::filesystem::remove(flag_);
  }

  void raise_flag() const { std::ofstream{flag_}; }
  void compute_until_flag() const {
    for (int naps = 0; !std::filesystem::exists(flag_) && naps < 20000; ++naps) {
      std::this_thread::sleep_for(1ms);
    }
    EXPECT_TRUE(std::filesystem::exists(flag_));
  }

  /// Only the last rank waits in MPI, and needs all the others' parts.
  void expect_overlap(const Parameters &parameters) const {
    const Group group(parameters);
    Spec spec = spec_of(gpuccl_allreduce, 5 * mib);
    group.expect(spec);
    spec.form = Form::nonblocking;
    Trial trial(spec, group.ranks);
    MPI_Barrier(MPI_COMM_WORLD);
    std::this_thread::sleep_for(me_ == size_ - 1 ? 50ms : 0ms);
    EXPECT_EQ(trial.start(), MPI_SUCCESS);
    if (me_ != size_ - 1) {
      compute_until_flag();
    }
    EXPECT_EQ(trial.wait(), MPI_SUCCESS);
    raise_flag();
    EXPECT_EQ(trial.check(), "");
    MPI_Barrier(MPI_COMM_WORLD);
    std::filesystem::remove(flag_);
  }

private:
  std::filesystem::path flag_;
};

TEST_F(Independence, ANonblockingCallMovesWhileTheProgramComputes) {
  NEEDS(size_ > 1 && size_ <= 4, "runs with two to four ranks");
  expect_overlap({{"zero_copy", "0"}});
  expect_overlap({{"layout", "1x64"}, {"zero_copy", "0"}});
  if (has_threads()) {
    expect_overlap({{"layout", "2x4"}});
  }
}

TEST_F(Independence, AnIdleProcessSleeps) {
  NEEDS(size_ == 2, "runs with two ranks");
  Spec spec = spec_of(gpuccl_allreduce, mib);
  spec.form = Form::nonblocking;
  Group().expect(spec);
  // A GPU's runtime has threads of its own.
  const auto switches = [] {
    long count = 0;
    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::ifstream status(task.path() / "status");
      std::string line;
      std::getline(status, line);
      for (const bool ours = line.starts_with("Name:\tgpuccl");
           ours && std::getline(status, line);) {
        count += line.find("ctxt_switches:") != std::string::npos
                     ? std::stol(line.substr(line.find(':') + 1))
                     : 0;
      }
    }
    return count;
  };
  std::this_thread::sleep_for(100ms);
  const auto before = switches();
  EXPECT_GT(before, 0);
  const uint64_t yields_before = yields();
  std::this_thread::sleep_for(200ms);
  EXPECT_EQ(yields(), yields_before);
  EXPECT_LT(switches() - before, 100);
}

// Host buffers have no thread to help them, so rank 2 holds up its call half way.
TEST_F(Independence, ARankThatComputesHoldsUpOnlyItsOwnCommunicators) {
  NEEDS(size_ == 3, "runs with three ranks");
  const auto without = [&](int absent, const Parameters &parameters) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, me_ == absent ? 1 : 0, -me_, &comm);
    return std::make_unique<Group>(comm, parameters);
  };
  for (const Memory memory : {Memory::host, unmappable()}) {
    const Parameters in_kernels{{"allreduce_algorithm", "fused"}};
    const auto with_2 = without(1, in_kernels);
    const auto with_1 = without(2, in_kernels);
    Spec held = spec_of(gpuccl_allreduce, 8 * mib, memory);
    const Spec free = held;
    held.recv.allocate = held.send.allocate = allocator(me_ == 2 ? Memory::host : memory);
    with_2->expect(held);
    with_1->expect(free);
    held.form = Form::nonblocking;
    Trial trial(held, with_2->ranks);
    MPI_Barrier(MPI_COMM_WORLD);
    std::this_thread::sleep_for(me_ == 2 ? 100ms : 0ms);
    trial.start();
    if (me_ == 2) {
      compute_until_flag();
    } else {
      for (const auto end = std::chrono::steady_clock::now() + 300ms;
           std::chrono::steady_clock::now() < end;) {
        int arrived = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_SELF, &arrived, MPI_STATUS_IGNORE);
      }
      with_1->expect(free);
      raise_flag();
    }
    EXPECT_EQ(trial.wait(), MPI_SUCCESS);
    EXPECT_EQ(trial.check(), "");
    TearDown();
  }
}

class IndependenceScenario : public OnStream {};

// The CPU back end counts this process's own memory. On a GPU that the ranks share, it is all
// theirs.
TEST_F(IndependenceScenario, EightCommunicatorsFitTheBudgetAndFurtherOnesTakeLittle) {
  const auto in_use = [&] {
    MPI_Barrier(MPI_COMM_WORLD);
    const int64_t bytes =
        static_cast<int64_t>(device().facts().memory_bytes) - device().free_bytes();
    MPI_Barrier(MPI_COMM_WORLD);
    return on_gpu() ? bytes / size_ : bytes;
  };
  const bool goes_direct = Controls::get("gpudirect") == "1";
  const Words words(goes_direct ? mib / 8 : mib / 2);
  std::list<Group> groups;
  const auto add_group = [&](bool on_stream) {
    const Group &group = groups.emplace_back(Parameters{{"zero_copy", "auto"}});
    EXPECT_EQ(on_stream ? sum(words, group)
                        : MPI_Allreduce(MPI_IN_PLACE, words.data(), words.count(), MPI_UINT64_T,
                                        MPI_SUM, group.ranks.comm),
              MPI_SUCCESS);
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
    EXPECT_TRUE(last_call_used(goes_direct ? "gpudirect" : "arena")) << last_path();
  };
  MPI_Comm alone = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_SELF, &alone);
  Group(alone).expect(spec_of(gpuccl_allreduce, 4)); // Loads the kernels, and makes no slab.
  const int64_t before = in_use();
  for (int index = 0; index < 8; ++index) {
    add_group(index % 2 == 0);
  }
  const int64_t with_eight = in_use();
  // The rest of 128 MiB is for the kernels.
  EXPECT_LE(with_eight - before, static_cast<int64_t>((goes_direct ? 108 : 64) * mib));
  if (goes_direct) {
    return; // Each further one takes an emulated NIC a second.
  }
  for (int index = 0; index < 40; ++index) {
    add_group(index % 2 == 0);
  }
  EXPECT_LT(in_use() - with_eight, static_cast<int64_t>(40 * mib));
}

} // namespace
