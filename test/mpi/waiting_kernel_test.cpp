// A kernel that waits on a stream holds up nothing else of gpuccl's. On a GPU, unmapping, freeing
// and loading a kernel would all wait for it.
#include "test/mpi/stream_support.hpp"

#include <thread>

namespace {

using namespace std::chrono_literals;

class BesideAWaitingKernel : public OnStream {
protected:
  void SetUp() override { NEEDS(size_ == 2, "runs with two ranks"); }

  /// Rank 0 has a receive under way all through `work`, which rank 1 answers only afterwards.
  void while_waiting(const std::function<void()> &work) const { while_waiting_on(stream_, work); }
  void while_waiting_on(void *stream, const std::function<void()> &work) const {
    const auto pass = [&] {
      me_ == 0 ? gpuccl_recv_enqueue(message_.data(), message_.count(), MPI_UINT64_T, 1, 0,
                                     group_.ranks.comm, stream)
               : gpuccl_send_enqueue(message_.data(), message_.count(), MPI_UINT64_T, 0, 0,
                                     group_.ranks.comm, stream);
    };
    pass();
    streams().wait(stream);
    EXPECT_EQ(outcome(group_), MPI_SUCCESS);
    if (me_ == 0) {
      pass();
    }
    work();
    MPI_Barrier(MPI_COMM_WORLD);
    if (me_ == 1) {
      pass();
    }
    streams().wait(stream);
    EXPECT_EQ(outcome(group_), MPI_SUCCESS);
    EXPECT_TRUE(message_.count_from(1));
  }

  /// Rank 1 has a new allocation of that size, and frees it. Rank 0 may not free anything.
  [[nodiscard]] std::string sum_in_new_memory(size_t bytes) const {
    const Region region = me_ == 1 ? Region::allocate(Memory::device, bytes) : kept_;
    Spec spec = spec_of(gpuccl_allreduce, 1000);
    spec.in_place = true;
    spec.send.allocate = spec.recv.allocate = [&](size_t length) { return region.part(0, length); };
    group_.expect(spec);
    return last_path();
  }

  static int64_t settled_use() {
    std::this_thread::sleep_for(700ms);
    MPI_Barrier(MPI_COMM_WORLD);
    const int64_t used = device_bytes_in_use();
    MPI_Barrier(MPI_COMM_WORLD);
    return used;
  }

  const Group group_{hand_fused({{"layout", "1x1"}})};
  const Words message_{4, static_cast<Word>(me_)};
  const Words kept_words_{4};
  const Region kept_ = Region::allocate(Memory::device, mib);
};

TEST_F(BesideAWaitingKernel, PlainCallsFollowReallocationsInBoundedMemory) {
  // Just over half of what one of the two processes may have mapped.
  const size_t bytes = device().facts().memory_bytes / 64 + 2 * mib;
  // The inboxes have their size from now on.
  EXPECT_EQ(sum(kept_words_, group_), MPI_SUCCESS);
  EXPECT_EQ(outcome(group_), MPI_SUCCESS);
  int64_t before = settled_use(); // Earlier tests' mappings are gone.
  while_waiting([&] {
    EXPECT_EQ(sum_in_new_memory(bytes), path("fused", "zero-copy"));
    for (int round = 0; round < 3; ++round) {
      EXPECT_EQ(sum_in_new_memory(bytes), path("fused", "arena"));
    }
    before = settled_use();
    // The sweeper has had its turns, and has not stopped this process's launches.
    EXPECT_EQ(sum_in_new_memory(bytes), path("fused", "arena"));
  });
  // With a ticket in the place of an event.
  EXPECT_EQ(sum(message_, group_), MPI_SUCCESS);
  const int64_t freed = before - settled_use();
  EXPECT_TRUE(me_ == 1 || freed >= static_cast<int64_t>(bytes)) << freed;
  EXPECT_EQ(sum_in_new_memory(bytes), path("fused", "zero-copy"));
}

TEST_F(BesideAWaitingKernel, PlainCallsUseKernelsForTheFirstTime) {
  std::vector<std::unique_ptr<Trial>> trials;
  for (const Element &element : elements()) {
    Spec spec = spec_of(gpuccl_allreduce, 100);
    spec.element = &element;
    spec.op = element.ops.front();
    trials.push_back(std::make_unique<Trial>(spec, group_.ranks));
  }
  std::optional<Group> ring;
  std::optional<Trial> scheduled;
  while_waiting([&] {
    std::ranges::for_each(trials, [](const auto &trial) { Group::expect(*trial); });
    ring.emplace(Parameters{{"layout", "1x2"}, {"allreduce_algorithm", "ring"}});
    Group::expect(scheduled.emplace(spec_of(gpuccl_allreduce, 100), ring->ranks));
    EXPECT_TRUE(last_path().starts_with("ring")) << last_path();
  });
}

// Some of them share a hardware queue with the default stream, or with one of gpuccl's.
TEST_F(BesideAWaitingKernel, PlainCallsPassItOnWhicheverStream) {
  const Region spare = Region::allocate(Memory::device, sizeof(Word));
  program().use_gpu_of(spare.start.get());
  std::vector<std::shared_ptr<void>> all(8);
  for (size_t index = 0; index < all.size(); ++index) {
    all[index] = index < 4 ? program().make_stream() : streams().make_stream();
  }
  for (const std::shared_ptr<void> &stream : all) {
    Spec spec = spec_of(gpuccl_allreduce, 1000);
    Trial blocking(spec, group_.ranks);
    spec.form = Form::nonblocking;
    Trial nonblocking(spec, group_.ranks);
    const Words term(1, 2);
    const Words total(1, 3);
    // Nothing has waited for this work when the receive is queued.
    program().add(term.data(), reinterpret_cast<Word *>(spare.start.get()), nullptr);
    while_waiting_on(stream.get(), [&] {
      EXPECT_EQ(blocking.run(), MPI_SUCCESS);
      EXPECT_EQ(nonblocking.run(), MPI_SUCCESS);
      EXPECT_EQ(MPI_Reduce_local(term.data(), total.data(), 1, MPI_UINT64_T, MPI_SUM), MPI_SUCCESS);
    });
    EXPECT_EQ(blocking.check() + nonblocking.check(), "");
    EXPECT_TRUE(total.count_from(5));
  }
}

TEST_F(BesideAWaitingKernel, AnotherCommunicatorIsFreed) {
  std::optional<Group> other(std::in_place);
  EXPECT_EQ(sum(kept_words_, *other), MPI_SUCCESS);
  EXPECT_EQ(outcome(*other), MPI_SUCCESS);
  while_waiting([&] { other.reset(); });
}

TEST_F(BesideAWaitingKernel, ACommunicatorThatWasFreedInItsGroupLastsUntilTheCallEnds) {
  std::array<std::optional<Group>, 2> groups;
  for (std::optional<Group> &group : groups) {
    EXPECT_EQ(sum(message_, group.emplace()), MPI_SUCCESS);
    streams().wait(stream_);
  }
  const Words one(1, 1);
  gpuccl_group_start();
  EXPECT_EQ(sum(one, groups[0].value()), MPI_SUCCESS);
  groups[0].reset();
  EXPECT_EQ(me_ == 0 ? gpuccl_group_end() : 0, MPI_SUCCESS);
  groups[1].reset();
  std::this_thread::sleep_for(100ms);
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(me_ == 1 ? gpuccl_group_end() : 0, MPI_SUCCESS);
  streams().wait(stream_);
  EXPECT_TRUE(one.count_from(2));
}

TEST_F(BesideAWaitingKernel, NothingNewIsMappedUntilAGraphIsGone) {
  const size_t bytes = device().facts().memory_bytes / 100;
  settled_use();
  streams().begin_capture(stream_);
  EXPECT_EQ(sum(message_, group_), MPI_SUCCESS);
  auto graph = streams().end_capture(stream_);
  EXPECT_EQ(sum_in_new_memory(bytes), path("fused", "arena"));
  graph.reset();
  settled_use();
  EXPECT_EQ(sum_in_new_memory(bytes), path("fused", "zero-copy"));
}

} // namespace
