// Orders that no GPU can run end in an error, and those that are only slow do not.
#include "test/mpi/stream_support.hpp"

#include <gmock/gmock.h>
#include <thread>

namespace {

using namespace std::chrono_literals;

class Deadlocks : public OnStream {
protected:
  void SetUp() override { NEEDS(size_ == 2 || size_ == 3, "runs with two ranks or three"); }

  /// Some rank must have found it, on one of those.
  void expect_deadlock(std::initializer_list<const Group *> groups) const {
    int found = 0;
    for (const Group *group : groups) {
      if (const int error = outcome(*group); error != MPI_SUCCESS) {
        EXPECT_EQ(error, MPI_ERR_NOT_SAME);
        EXPECT_THAT(gpuccl_last_error(), testing::HasSubstr("No GPU can run this order"));
        found = 1;
      }
    }
    MPI_Allreduce(MPI_IN_PLACE, &found, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    EXPECT_EQ(found, 1);
  }
  void exchange(const Group &group) const {
    gpuccl_group_start();
    receive(words_, previous_, 0, group);
    send(others_, next_, 0, group);
    gpuccl_group_end();
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
  }

  const Words words_{4};
  const Words others_{4};
};

TEST_F(Deadlocks, TwoCommunicatorsThatCrossOnOneStream) {
  for (const Parameters &placement : placements()) {
    const Group one(placement);
    const Group other(placement);
    for (const Group *group : {&one, &other}) {
      group->expect(enqueued(gpuccl_allreduce, 4));
    }
    const bool captures = size_ == 3;
    if (captures) {
      streams().begin_capture(stream_);
    }
    for (int call = 0; call < 3; ++call) {
      static_cast<void>(sum(words_, (call % 2 == 0) == (me_ == 0) ? one : other));
    }
    static_cast<void>(sum(words_, me_ == 0 ? other : one));
    const auto graph = captures ? streams().end_capture(stream_) : nullptr;
    if (captures) {
      graph->replay(stream_);
    }
    expect_deadlock({&one, &other});
  }
}

TEST_F(Deadlocks, ARingOfReceivesBeforeTheirSends) {
  for (const Parameters &placement : placements()) {
    const Group group(placement);
    exchange(group);
    receive(words_, previous_, 0, group);
    send(others_, next_, 0, group);
    expect_deadlock({&group});
  }
}

TEST_F(Deadlocks, ReceivesThatLongWaitForTheProgramAreNone) {
  NEEDS(size_ == 2, "runs with two ranks");
  const Group group;
  exchange(group);
  receive(words_, previous_, 0, group);
  std::this_thread::sleep_for(3500ms);
  gpuccl_send_enqueue(others_.data(), others_.count(), MPI_UINT64_T, next_, 0, group.ranks.comm,
                      second_.get());
  streams().wait(second_.get());
  EXPECT_EQ(outcome(group), MPI_SUCCESS);
}

TEST_F(Deadlocks, APlainCallThatCrossesOneOnTheDefaultStream) {
  NEEDS(size_ == 2, "runs with two ranks");
  const Group one;
  const Group other;
  const auto enqueue = [&] {
    gpuccl_allreduce_enqueue(MPI_IN_PLACE, words_.data(), 1, MPI_UINT64_T, MPI_SUM, one.ranks.comm,
                             nullptr);
  };
  Trial plain(spec_of(gpuccl_allreduce, 1), other.ranks);
  enqueue();
  EXPECT_EQ(plain.run(), MPI_SUCCESS);
  if (me_ == 0) {
    enqueue();
  }
  EXPECT_EQ(plain.run(), MPI_SUCCESS);
  expect_deadlock({&one});
}

TEST_F(Deadlocks, APlainCallWhoseInputIsBehindAReceiveInOneHardwareQueue) {
  NEEDS(size_ == 2, "runs with two ranks");
  NEEDS(device().facts().has_few_queues, "needs a GPU whose streams share a few queues");
  const Group one;
  const Group other;
  exchange(one);
  Trial plain(spec_of(gpuccl_allreduce, 1), other.ranks);
  EXPECT_EQ(plain.run(), MPI_SUCCESS);
  program().use_gpu_of(words_.data());
  // The last of these shares the default stream's queue.
  std::vector<std::shared_ptr<void>> all;
  for (int index = on_gpu() ? 0 : 2; index < 4; ++index) {
    all.push_back(program().make_stream());
  }
  if (me_ == 0) {
    gpuccl_recv_enqueue(words_.data(), 1, MPI_UINT64_T, 1, 0, one.ranks.comm, all.back().get());
    program().add(others_.data(), others_.data() + 1, nullptr);
  }
  EXPECT_EQ(plain.run(), MPI_SUCCESS);
  streams().wait(all.back().get());
  expect_deadlock({&one});
}

} // namespace
