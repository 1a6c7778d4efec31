// What the executor may assume of its memory, and what it must do when there is too little.
#include "kernels/executor/executor.hpp"
#include "plan/schedule/lane_writer.hpp"
#include "test/executor/job.hpp"

#include <algorithm>
#include <cstring>

namespace gpuccl::test {
namespace {

constexpr uint64_t era = uint64_t{1} << 32;

TEST_P(CarriedJob, CrossesTheEpochsAtWhichNarrowCountersWrap) {
  const Parts parts = generate({.gpus = 3});
  const uint64_t wrap = (latest_epoch() / era + 2) * era;
  set_epoch(wrap - 20 * slice_generations);
  slot_options.slice_bytes = 256;
  slot_options.inbox_bytes = 0;
  for (int call = 0; call < 8; ++call) {
    ASSERT_TRUE(solves(parts, {.count = 1000}));
  }
  EXPECT_GT(latest_epoch(), wrap);
}

TEST_P(CarriedJob, IgnoresOtherCallsDataThatLooksLikeFlags) {
  // The first message's flag, wherever LL or LL128 looks for it.
  const std::vector<uint64_t> poison(slot_options.room / sizeof(uint64_t),
                                     slot_options.protocol == Protocol::ll128 ? 1 : era + 1);
  copy(poison.data(), slots_of(1, slot_options.medium), slot_options.room);
  first_rank = 1;
  EXPECT_TRUE(solves(generate({.kind = gpuccl_bcast, .gpus = 2}), {.count = 20000}));
}

// With no vote between them, a rank may be calls ahead of a peer that it has not heard from.
TEST_P(CarriedJob, ARankMayRunAheadIntoLaterCalls) {
  constexpr int ranks = 4;
  std::vector<Parts> calls;
  calls.reserve(12);
  for (int call = 0; call < 12; ++call) {
    calls.push_back(
        generate({call % 3 == 0 ? "pairwise" : "ring", call % 3 == 0 ? gpuccl_gather : gpuccl_bcast,
                  1, ranks, 1 + call % 2, false, call % ranks}));
  }
  cramp();
  set_epoch(latest_epoch());
  std::vector<Problem> problems;
  std::vector<Allocation> memories;
  for (const Parts &parts : calls) {
    for (const Image &image :
         problems.emplace_back(make_problem(parts.at(0).shape, {.count = 3001}, random)).images) {
      copy(image.before.data(),
           memories.emplace_back(gpu_of(0).device(), image.before.size()).get(),
           image.before.size());
    }
  }
  std::array<size_t, ranks> done{};
  std::array<std::optional<ScheduleProgram>, ranks> programs;
  std::array<std::optional<ScheduleRun>, ranks> runs;
  size_t greatest_lead = 0;
  for (int polls = 0; std::ranges::min(done) < calls.size(); ++polls) {
    ASSERT_LT(polls, 10000000);
    const int rank = static_cast<int>(random() % ranks);
    const size_t call = done.at(rank);
    if (call < calls.size() && !runs.at(rank)) {
      char *memory = memories[call * ranks + rank].get();
      const Problem &problem = problems[call];
      runs.at(rank)
          .emplace(gpu_of(rank), ends_of(rank), programs.at(rank).emplace(calls[call][rank]),
                   slot_options,
                   ScheduleCall{problem.reduction, memory + problem.images[rank].input,
                                memory + problem.images[rank].output, problem.block_bytes,
                                spin_limit})
          .start(Queue::aside);
    } else if (call < calls.size() && runs.at(rank)->advance()) {
      runs.at(rank).reset();
      greatest_lead = std::max(greatest_lead, ++done.at(rank) - std::ranges::min(done));
    }
  }
  EXPECT_GE(greatest_lead, 1U);
  for (size_t index = 0; index < memories.size(); ++index) {
    const Problem &problem = problems[index / ranks];
    Bytes found(problem.images[index % ranks].before.size());
    copy(memories[index].get(), found.data(), found.size());
    EXPECT_EQ(problem.fault_in(static_cast<int>(index % ranks), found), "")
        << "call " << index / ranks;
  }
}

TEST_P(CarriedJob, KeepsScratchUntilItsReaderIsDone) {
  for (int call = 0; call < 5; ++call) {
    cramp();
    ASSERT_TRUE(solves(bcast_through_scratch(), {30011, 1, 1}));
  }
}

TEST_P(CarriedJob, ReachesChunksPast4GiB) {
  constexpr uint64_t chunk = 4096;
  constexpr uint64_t block = era + 2 * chunk - 5;
  constexpr uint32_t last = era / chunk + 1;
  Device &device = gpu_of(0).device();
  if (device.free_bytes() < static_cast<int64_t>(era + era / 4)) {
    GTEST_SKIP() << "needs 5 GiB of free device memory";
  }
  // Only the block's short last chunk moves, to a buffer that overlaps all the rest.
  const ScheduleShape shape{.kind = gpuccl_bcast, .ranks = 2, .block_chunks = last + 1};
  const Parts parts{
      {shape, 0, {{{1, 0}, {}, 0, {planner::Action().read({Area::input, last}).send()}}}},
      {shape, 1, {{{}, {0, 0}, 0, {planner::Action().receive().write({Area::output, last})}}}}};
  const Allocation memory(device, block + 2 * chunk);
  char *tail = memory.get() + last * chunk;
  Bytes expected(2 * chunk);
  std::ranges::generate(expected, [&] { return static_cast<char>(random()); });
  copy(expected.data(), tail, expected.size());
  std::copy_n(expected.begin(), chunk - 5, expected.begin() + chunk);

  const ScheduleCall call{{}, memory.get(), memory.get() + chunk, block};
  drive(parts, {call, call});
  Bytes found(expected.size());
  copy(tail, found.data(), found.size());
  EXPECT_EQ(found, expected);
}

TEST(Slices, ReachTheEndOfAChunkPast4GiB) {
  constexpr uint64_t block = 3 * era + 5;
  const ScheduleProgram program(generate({.gpus = 1, .channels = 1})[0]);
  const auto address = [](uint64_t value) { return same_bits<char *>(value); };
  Execution execution = plan_execution(program, {}, {{}, address(era), address(8 * era), block});

  execution.table = program.table.data();

  uint64_t covered = 0;
  for (unsigned position = 0; position < lane_positions(execution); ++position) {
    LaneTask task{};
    TaskMaker<SimpleProtocol<void>>(execution, 0, 0, position).make(task);
    ASSERT_EQ(task.work.first_local, address(era + covered));
    ASSERT_EQ(task.work.target, address(8 * era + covered));
    covered += task.work.bytes;
  }
  EXPECT_EQ(covered, block);
}

TEST(Layout, StaysWithinItsRoomForAnyShapeAndSize) {
  std::mt19937_64 random(5);
  const auto up_to = [&](unsigned bits) { return 1 + random() % (uint64_t{1} << random() % bits); };
  int laid_out = 0;
  for (int round = 0; round < 20000; ++round) {
    const SlotOptions slot_options = carriages()[round % carriages().size()].slot_options;
    ScheduleShape shape;
    shape.block_chunks = up_to(12);
    shape.most_lanes = up_to(9);
    shape.most_scratch_chunks = up_to(14) - 1;
    shape.most_count = up_to(3);
    const uint64_t block = up_to(40);
    const ScheduleLayout layout(shape, slot_options, block);
    ASSERT_LE(size_t{shape.most_lanes} * layout.slots * layout.slot_bytes, slot_options.room);
    ASSERT_LE(size_t{scratch_sets} * shape.most_scratch_chunks * layout.slice_bytes,
              ScheduleLayout::scratch_room);
    ASSERT_GE(layout.slots, messages_in_flight);
    ASSERT_GE(layout.chunk_bytes * shape.block_chunks, block);
    ASSERT_EQ(layout.slices, divide_up<uint64_t>(layout.chunk_bytes, layout.slice_bytes));
    ASSERT_EQ((layout.chunk_bytes | layout.slice_bytes) % vector_bytes, 0U);
    laid_out += layout.slices > 1 ? 1 : 0;
  }
  EXPECT_GT(laid_out, 1000);
}

TEST(Layout, RefusesWhatDoesNotFit) {
  EXPECT_THROW(ScheduleLayout({.most_lanes = max_lanes + 1}, {}, 1), DeviceError);
  EXPECT_THROW(ScheduleLayout({.most_scratch_chunks = 1 << 20}, {}, 1), DeviceError);
  EXPECT_THROW(ScheduleLayout({.most_lanes = 512, .most_count = 64}, {Protocol::ll}, 1),
               DeviceError);
}

TEST(Protocols, FallBackToSimpleWhereLinesMaySplit) {
  EXPECT_EQ(protocol_for({Protocol::ll128}, Backend::cuda), Protocol::ll128);
  EXPECT_EQ(protocol_for({Protocol::ll128}, Backend::hip), Protocol::simple);
  EXPECT_EQ(protocol_for({Protocol::ll128, Medium::host}, Backend::cuda), Protocol::simple);
  EXPECT_EQ(protocol_for({Protocol::ll, Medium::host}, Backend::hip), Protocol::ll);
  EXPECT_EQ(protocol_for({Protocol::ll, Medium::device, true}, Backend::cuda), Protocol::simple);
}

TEST_F(Job, CanBeTriedAgainAfterOneRankFailedToPrepare) {
  const Parts parts = generate({.gpus = 3});
  arm_fault(Fault::load, 2);
  EXPECT_THROW(static_cast<void>(solves(parts, {.count = 1000})), DeviceError);
  arm_fault(Fault::none, 0);
  EXPECT_TRUE(solves(parts, {.count = 1000}));
}

} // namespace
} // namespace gpuccl::test
