// The block code with real threads and a GPU's indexing, which a block of one thread cannot test.
#include "kernels/executor/executor.hpp"
#include "test/executor/job.hpp"

#include <algorithm>
#include <barrier>
#include <deque>
#include <thread>

namespace gpuccl::test {
namespace {

struct BlockThreads {
  static constexpr unsigned size = line_seats;

  static unsigned thread() { return index; }
  static unsigned threads() { return size; }
  static char *reach(char *address) { return address; }
  static void barrier() { all(true); }
  static bool all(bool value) {
    votes.at(index) = value;
    meeting.arrive_and_wait();
    return outcome;
  }

  struct Count {
    void operator()() const noexcept { outcome = std::ranges::count(votes, true) == size; }
  };
  static inline thread_local unsigned index = 0;
  static inline std::array<bool, size> votes{};
  static inline bool outcome = false;
  static inline std::barrier<Count> meeting{size};
};

/// One launch. Its blocks run in turn, each with all the threads.
template <Protocol Which> bool launch(const Execution &execution, bool resumes) {
  std::vector<LaneTasks> tasks(execution.lanes);
  std::array<bool, BlockThreads::size> finished{};
  std::vector<std::jthread> threads;
  for (unsigned index = 0; index < BlockThreads::size; ++index) {
    threads.emplace_back([&, index] {
      BlockThreads::index = index;
      finished.at(index) = true;
      for (unsigned lane = 0; lane < execution.lanes; ++lane) {
        using Run = LaneRun<WireOf<Which, BlockThreads>, BlockThreads>;
        const Run run(execution, 1000 * slice_generations, tasks[lane]);
        if (!resumes) {
          run.open(lane);
        }
        finished.at(index) &= run.run(lane, resumes);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::ranges::count(finished, finished[0]), BlockThreads::size);
  return finished[0];
}

/// A rank whose memory is all on the host.
struct HostRank {
  HostRank(const Schedule &part, const Problem &problem, const SlotOptions &slot_options)
      : program(part), memory(problem.images[part.rank].before) {
    const Image &image = problem.images[part.rank];
    execution = plan_execution(
        program, slot_options,
        {problem.reduction, &memory[image.input], &memory[image.output], problem.block_bytes});
    execution.table = program.table.data();
    execution.scratch = scratch.data();
    execution.state = state.get();
    execution.signals_offset = slot_options.room;
    execution.rank = part.rank;
    execution.ranks = part.shape.ranks;
    execution.spin_limit = 2;
  }

  ScheduleProgram program;
  Bytes memory;
  SharedSegment inbox{"gpuccl-test", size_t{2} * SlotOptions().room};
  SharedSegment scratch{"gpuccl-test", ScheduleLayout::scratch_room};
  std::unique_ptr<ExecutorState> state = std::make_unique<ExecutorState>();
  Execution execution;
  bool has_started = false;
};

template <class Which> class Threads : public testing::Test {
protected:
  void expect_solved(const Parts &parts, Sizes sizes) {
    const Problem problem = make_problem(parts[0].shape, sizes, random_);
    std::deque<HostRank> ranks;
    for (const Schedule &part : parts) {
      ranks.emplace_back(part, problem, SlotOptions{Which::value, Medium::device, false, 1280, 0});
    }
    std::vector<HostRank *> unfinished;
    for (HostRank &rank : ranks) {
      std::ranges::transform(ranks, rank.execution.inboxes,
                             [](const HostRank &peer) { return peer.inbox.data(); });
      unfinished.push_back(&rank);
    }
    for (int launches = 0; !unfinished.empty(); ++launches) {
      ASSERT_LT(launches, 10000);
      std::ranges::shuffle(unfinished, random_);
      HostRank &rank = *unfinished.back();
      if (launch_with_a_late_line(rank.execution, std::exchange(rank.has_started, true))) {
        unfinished.pop_back();
      }
    }
    for (const Schedule &part : parts) {
      EXPECT_EQ(problem.fault_in(part.rank, ranks[part.rank].memory), "");
    }
  }

  /// Launches that the first lane left in the middle of a step.
  int stops_in_steps = 0;

private:
  /// Part of a message in LL or LL128 may arrive after the rest.
  bool launch_with_a_late_line(const Execution &execution, bool resumes) {
    const unsigned inbox_lines = execution.slots * execution.slot_bytes / wire_line_bytes;
    char *line =
        inbox_slot(execution, 0, execution.rank, 0, 0) + random_() % inbox_lines * wire_line_bytes;
    Bytes held(Which::value == Protocol::simple ? 0 : wire_line_bytes);
    std::ranges::swap_ranges(held, std::span(line, held.size()));
    const bool finished = launch<Which::value>(execution, resumes);
    std::ranges::swap_ranges(held, std::span(line, held.size()));
    stops_in_steps += execution.state->lanes[0].place.seat > 0 ? 1 : 0;
    return finished;
  }

  std::mt19937_64 random_{11};
};

template <Protocol Which> using Constant = std::integral_constant<Protocol, Which>;
using Protocols =
    testing::Types<Constant<Protocol::simple>, Constant<Protocol::ll>, Constant<Protocol::ll128>>;
TYPED_TEST_SUITE(Threads, Protocols);

TYPED_TEST(Threads, RunsRings) {
  this->expect_solved(generate({.gpus = 3, .channels = 1, .in_place = true}), {6007, 4, 16});
  this->expect_solved(generate({.gpus = 2}), {9001, 1, 1});
  EXPECT_EQ(this->stops_in_steps > 0, TypeParam::value != Protocol::simple);
}

TYPED_TEST(Threads, RunsLanesThatDependOnEachOther) {
  this->expect_solved(three_operand_reduce(), {2501, 4, 4});
  this->expect_solved(bcast_through_scratch(), {2501, 4, 1});
}

} // namespace
} // namespace gpuccl::test
