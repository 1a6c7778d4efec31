// Calls on streams: their order, groups, sends and receives, graphs, and gpuccl_alloc_mem.
#include "contrib/harness/mapped.hpp"
#include "test/mpi/groups.hpp"
#include "test/mpi/stream_support.hpp"

#include <algorithm>
#include <list>
#include <thread>

namespace {

using Streams = OnStream;

TEST_F(Streams, WaitForASlowProducerAndNotOnTheHost) {
  for (const Parameters &placement : placements()) {
    const Group group(placement);
    for (const size_t count : {100, 300000}) {
      Trial trial(enqueued(gpuccl_allreduce, count), group.ranks);
      Group::expect(trial);
      trial.refill();
      const Region input = delay_input(trial, stream_);
      // Each rank enqueues only once the one before has returned from its call.
      if (me_ > 0) {
        MPI_Recv(nullptr, 0, MPI_INT, me_ - 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      }
      EXPECT_EQ(trial.start(), MPI_SUCCESS);
      MPI_Send(nullptr, 0, MPI_INT, next_ > 0 ? next_ : MPI_PROC_NULL, 1, MPI_COMM_WORLD);
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
  }
}

TEST_F(Streams, AlternateWithPlainCallsAndWorkOnTheDefaultStream) {
  for (const Parameters &placement : placements()) {
    const Group group(placement);
    for (int round = 0; round < 4; ++round) {
      Spec spec = enqueued(main_kinds.at(round % 2), 5000);
      spec.stream = round < 2 ? stream_ : nullptr;
      Trial queued(spec, group.ranks);
      Trial plain(spec_of(gpuccl_allreduce, 5000), group.ranks);
      EXPECT_EQ(queued.start(), MPI_SUCCESS);
      Group::expect(plain);
      EXPECT_EQ(queued.wait(), MPI_SUCCESS);
      EXPECT_EQ(queued.check(), "");
    }
  }
}

TEST_F(Streams, TwoWithTwoCommunicatorsRunAtOnce) {
  for (const Parameters &placement : placements()) {
    const Group first(placement);
    const Group second;
    Spec other = enqueued(gpuccl_alltoall, 40000);
    other.stream = second_.get();
    std::array<Trial, 2> trials{Trial(enqueued(gpuccl_allreduce, 200000), first.ranks),
                                Trial(other, second.ranks)};
    std::ranges::for_each(trials, [](Trial &trial) { Group::expect(trial); });
    for (int round = 0; round < 3; ++round) {
      std::ranges::for_each(trials, &Trial::refill);
      trials.at(me_ % 2).start();
      trials.at(1 - me_ % 2).start();
      for (Trial &trial : trials) {
        EXPECT_EQ(trial.wait(), MPI_SUCCESS);
        EXPECT_EQ(trial.check(), "");
      }
    }
  }
}

TEST_F(Streams, KeepOneCommunicatorsCallsInOrder) {
  const Group group;
  Spec later = enqueued(gpuccl_allreduce, 1000);
  later.stream = second_.get();
  Trial slow(enqueued(gpuccl_allreduce, 1000), group.ranks);
  Trial quick(later, group.ranks);
  EXPECT_EQ(gpuccl_barrier_enqueue(group.ranks.comm, stream_), MPI_SUCCESS);
  const Region input = me_ == 0 ? delay_input(slow, stream_) : Region{};
  slow.start();
  Group::expect(quick);
  EXPECT_EQ(slow.check(), "");
}

TEST_F(Streams, TakeOneBufferAsInPlaceAndStartABarrier) {
  for (const Parameters &placement : placements()) {
    const Group group(placement);
    const Words words(1, 1);
    MPI_Request barrier = MPI_REQUEST_NULL;
    HARNESS_INIT(Barrier)(group.ranks.comm, MPI_INFO_NULL, &barrier);
    EXPECT_EQ(gpuccl_startall_enqueue(1, &barrier, stream_), MPI_SUCCESS);
    EXPECT_EQ(gpuccl_allreduce_enqueue(words.data(), words.data(), 1, MPI_UINT64_T, MPI_SUM,
                                       group.ranks.comm, stream_),
              MPI_SUCCESS);
    EXPECT_EQ(gpuccl_allreduce_enqueue(nullptr, nullptr, 0, MPI_UINT64_T, MPI_SUM, group.ranks.comm,
                                       stream_),
              MPI_SUCCESS);
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
    EXPECT_TRUE(words.count_from(size_));
    MPI_Request_free(&barrier);
  }
}

// Rounds and schedules lay out the same slots in different ways.
TEST_F(Streams, RoundsAndSchedulesFollowEachOtherHoweverRanksGroupThem) {
  NEEDS(size_ > 1, "needs two ranks");
  for (const char *protocol : {"simple", "ll", "ll128"}) {
    const Group group(
        Parameters{{"layout", "1x64"}, {"allreduce_algorithm", "ring"}, {"protocol", protocol}});
    std::list<Trial> trials;
    for (int call = 0; call < 8; ++call) {
      trials.emplace_back(enqueued(main_kinds.at(call / 2 % 2), call % 3 == 0 ? 10 : 300001),
                          group.ranks);
    }
    Group::expect(trials.front());
    EXPECT_TRUE(last_path().starts_with("ring")) << last_path();
    trials.front().refill();
    EXPECT_EQ(me_ % 2 == 0 ? gpuccl_group_start() : 0, MPI_SUCCESS);
    std::ranges::for_each(trials, &Trial::start);
    EXPECT_EQ(me_ % 2 == 0 ? gpuccl_group_end() : 0, MPI_SUCCESS);
    for (Trial &trial : trials) {
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
  }
}

TEST_F(Streams, LeaveUserOperationsAndIntercommunicatorsToAThread) {
  const Group group;
  Spec spec = enqueued(gpuccl_allreduce, 100);
  spec.element = &*std::ranges::find_if(elements(), [](const Element &element) {
    return std::ranges::count(element.ops, Op::matrix) > 0;
  });
  spec.op = Op::matrix;
  if (!has_threads()) {
    EXPECT_EQ(Trial(spec, group.ranks).start(), MPI_ERR_ARG);
    EXPECT_NE(std::string(gpuccl_last_error()).find("MPI_THREAD_MULTIPLE"), std::string::npos);
    return group.expect(enqueued(gpuccl_allreduce, 100), path("direct", "arena"));
  }
  group.expect(spec, "stock device=cpu transports=host");
  if (size_ > 1) {
    const Group sides(make_intercommunicator());
    for (const gpuccl_kind kind :
         {gpuccl_allreduce, gpuccl_bcast, gpuccl_gather, gpuccl_alltoallv}) {
      sides.expect(enqueued(kind, 100));
    }
  }
}

TEST_F(Streams, SendAndReceiveBetweenTwoRanksOnly) {
  NEEDS(size_ > 1, "needs two ranks");
  for (const Parameters &placement : placements()) {
    const Group group(placement);
    const int last = size_ - 1;
    for (const size_t count : {1, 1000, 700001}) {
      const Words message(count, 7);
      const Words room(count + 5, 1000000);
      EXPECT_EQ(me_ == 0      ? send(message, last, 3, group)
                : me_ == last ? receive(room, 0, MPI_ANY_TAG, group)
                              : send(message, MPI_PROC_NULL, 0, group),
                MPI_SUCCESS);
      EXPECT_EQ(outcome(group), MPI_SUCCESS);
      std::vector<Word> expected = Words::counting(count + 5, 1000000);
      std::iota(expected.begin(),
                expected.begin() + static_cast<ptrdiff_t>(me_ == last ? count : 0), 7);
      EXPECT_TRUE(room.read() == expected);
    }
  }
}

TEST_F(Streams, GroupedSendsMatchByTagInOneLaunchAndCannotDeadlock) {
  for (const Parameters &placement : placements()) {
    for (const Allocator &allocate :
         {allocator(Memory::device), mapped_allocator(MPI_COMM_WORLD, 128 * mib)}) {
      const Group group(placement);
      const std::array<size_t, 3> counts{300000, 3, 20000};
      std::vector<Words> out;
      std::vector<Words> in;
      for (int i = 0; i < 3 * size_; ++i) {
        out.emplace_back(counts.at(i % 3), 1000 * me_ + i, allocate);
        in.emplace_back(counts.at(i % 3), 0, allocate);
      }
      // Connecting has launches of its own.
      gpuccl_group_start();
      for (int rank = 0; rank < size_; ++rank) {
        send(out[1], rank, 0, group);
        receive(in[3 * rank + 1], rank, 0, group);
      }
      EXPECT_EQ(gpuccl_group_end(), MPI_SUCCESS);
      const uint64_t before = launches();
      gpuccl_group_start();
      gpuccl_group_start();
      for (int i = 3 * size_ - 1; i >= 0; --i) {
        receive(in[i], i / 3, i % 3, group);
      }
      EXPECT_EQ(gpuccl_group_end(), MPI_SUCCESS);
      for (int i = 0; i < 3 * size_; ++i) {
        send(out[i], i / 3, i % 3, group);
      }
      EXPECT_EQ(launches(), before);
      EXPECT_EQ(gpuccl_group_end(), MPI_SUCCESS);
      EXPECT_EQ(launches(), before + 1);
      EXPECT_EQ(outcome(group), MPI_SUCCESS);
      for (int i = 0; i < 3 * size_; ++i) {
        EXPECT_TRUE(in[i].count_from(1000 * (i / 3) + 3 * me_ + i % 3)) << i;
      }
    }
  }
}

TEST_F(Streams, GroupsConnectAndRunSeveralCommunicatorsInAnyOrder) {
  for (const Parameters &placement : placements()) {
    std::list<Group> groups;
    groups.emplace_back(placement);
    groups.resize(3);
    std::list<Trial> trials;
    for (const Group &group : groups) {
      trials.emplace_back(enqueued(main_kinds.at(trials.size() % 2), 20000), group.ranks);
    }
    if (me_ % 2 == 1) {
      trials.reverse();
    }
    const Words out(200000, me_);
    const Words in(200000);
    gpuccl_group_start();
    receive(in, previous_, 0, groups.front());
    std::ranges::for_each(trials, &Trial::start);
    send(out, next_, 0, groups.front());
    EXPECT_EQ(gpuccl_group_end(), MPI_SUCCESS);
    for (Trial &trial : trials) {
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
    EXPECT_TRUE(in.count_from(previous_));
  }
}

class Graphs : public OnStream {
protected:
  /// Each replay adds the ranks' counts of replays to a total, and passes its count on.
  void replay(const Parameters &placement, Word replays) const {
    std::optional<Group> group(placement);
    const Words one(1, 1);
    const Words count(1, me_);
    const Words sum(1);
    const Words total(1);
    const Words passed(1);
    program().use_gpu_of(one.data());
    streams().begin_capture(stream_);
    program().add(one.data(), count.data(), stream_);
    gpuccl_group_start();
    gpuccl_allreduce_enqueue(count.data(), sum.data(), 1, MPI_UINT64_T, MPI_SUM, group->ranks.comm,
                             stream_);
    const bool passes = replays < 10000;
    send(count, passes ? next_ : MPI_PROC_NULL, 0, *group);
    receive(passed, passes ? previous_ : MPI_PROC_NULL, 0, *group);
    EXPECT_EQ(gpuccl_group_end(), MPI_SUCCESS);
    program().add(sum.data(), total.data(), stream_);
    const auto graph = streams().end_capture(stream_);
    EXPECT_TRUE(program().has_only_kernels(graph->handle()));
    group.reset(); // The graph keeps what it needs.
    const uint64_t before = launches();
    for (Word i = 0; i < replays; ++i) {
      graph->replay(stream_);
    }
    streams().wait(stream_);
    EXPECT_EQ(launches(), before);
    const Word ranks = size_;
    EXPECT_EQ(total.read()[0],
              ranks * replays * (replays + 1) / 2 + replays * ranks * (ranks - 1) / 2);
    EXPECT_EQ(passed.read()[0], passes ? previous_ + replays : 0);
  }
};

// The second call must follow the first, whose stream is being captured by then.
TEST_F(Graphs, ACallMayChangeStreamsBesideACapture) {
  const Group group;
  const Words first(4, 1);
  const Words second(4, 1);
  EXPECT_EQ(sum(first, group), MPI_SUCCESS);
  program().use_gpu_of(first.data());
  program().slow_copy(first.region.start.get(), second.region.start.get(), sizeof(Word), 100,
                      stream_);
  // An event marks the end of a group.
  gpuccl_group_start();
  EXPECT_EQ(sum(first, group), MPI_SUCCESS);
  EXPECT_EQ(sum(first, group), MPI_SUCCESS);
  EXPECT_EQ(gpuccl_group_end(), MPI_SUCCESS);
  streams().begin_capture(stream_);
  EXPECT_EQ(gpuccl_allreduce_enqueue(MPI_IN_PLACE, second.data(), 1, MPI_UINT64_T, MPI_SUM,
                                     group.ranks.comm, second_.get()),
            MPI_SUCCESS);
  EXPECT_NO_THROW(streams().end_capture(stream_));
  streams().wait(second_.get());
  EXPECT_EQ(outcome(group), MPI_SUCCESS);
  EXPECT_EQ(second.read().front(), static_cast<Word>(size_ * size_));
}

TEST_F(Graphs, ReplayWithChangingDataWhileTheProgramIsOutsideMpi) {
  for (const Parameters &placement : placements()) {
    replay(placement, device().facts().time_sliced ? 20 : scaled_down(600));
  }
}

TEST_F(Graphs, MayForkAndFollowACopy) {
  for (const Parameters &placement : placements()) {
    const Group group(placement);
    const Words input(1000, 1);
    const Words first(1000);
    const Words second(1000);
    const auto event = device().streams().make_event();
    streams().begin_capture(stream_);
    streams().copy(stream_, input.data(), second.data(), input.region.bytes);
    event->record(stream_);
    event->hold(second_.get());
    streams().copy(stream_, input.data(), first.data(), input.region.bytes);
    EXPECT_EQ(sum(first, group), MPI_SUCCESS);
    gpuccl_allreduce_enqueue(MPI_IN_PLACE, second.data(), 1000, MPI_UINT64_T, MPI_SUM,
                             group.ranks.comm, second_.get());
    event->record(second_.get());
    event->hold(stream_);
    const auto graph = streams().end_capture(stream_);
    for (int replay = 0; replay < 3; ++replay) {
      graph->replay(stream_);
    }
    EXPECT_EQ(outcome(group), MPI_SUCCESS);
    EXPECT_EQ(first.read().back(), 1000U * size_);
    EXPECT_EQ(second.read(), first.read());
  }
}

TEST_F(Graphs, ReplayAHundredThousandTimes) {
  NEEDS(size_ == 2 || on_gpu(), "takes long on the CPU back end, so it runs with two ranks");
  NEEDS(size_ == 1 || !device().facts().time_sliced, "needs MPS, or a GPU for each rank");
  NEEDS_FULL_SCALE();
  replay({}, 100000);
}

TEST_F(Graphs, GiveTheirMemoryBackWhenTheyAreGone) {
  const auto capture_and_drop = [&] {
    const Group group;
    streams().begin_capture(stream_);
    EXPECT_EQ(gpuccl_barrier_enqueue(group.ranks.comm, stream_), MPI_SUCCESS);
    streams().end_capture(stream_)->replay(stream_);
    streams().wait(stream_);
  };
  capture_and_drop();
  MPI_Barrier(MPI_COMM_WORLD);
  const int64_t before = device_bytes_in_use();
  for (int round = 0; round < 20; ++round) {
    capture_and_drop();
  }
  // A GPU's runtime tells of a graph's end late, and freeing then waits for the next sweep.
  std::this_thread::sleep_for(std::chrono::milliseconds(500));
  MPI_Barrier(MPI_COMM_WORLD);
  // An inbox has 2 MiB at least, and the last may still be there.
  EXPECT_LE(device_bytes_in_use() - before,
            static_cast<int64_t>(size_ * (size_ > 2 ? 36 : 20) * mib));
  MPI_Barrier(MPI_COMM_WORLD);
}

TEST_F(Streams, ShownMemoryIsZeroCopyInPlainCallsAndMixesWithOther) {
  NEEDS(size_ > 1, "needs two ranks");
  const Allocator registered = mapped_allocator(MPI_COMM_WORLD, 64 * mib);
  const Group group(Parameters{{"layout", "1x1"}});
  Spec spec = spec_of(gpuccl_allreduce, 1000000);
  spec.send.allocate = spec.recv.allocate = registered;
  group.expect(spec, path("fused", "zero-copy"));
  spec.form = Form::enqueued;
  spec.stream = stream_;
  group.expect(spec, path("direct", "zero-copy"));
  EXPECT_EQ(controls()->count("zero_copy_enqueues"), 1U);
  spec.send.allocate = me_ == 0 ? allocator(Memory::device) : registered;
  group.expect(spec, path("direct", me_ == 0 ? "arena" : "zero-copy"));
  EXPECT_EQ(controls()->count("zero_copy_enqueues"), 1U);
}

} // namespace
