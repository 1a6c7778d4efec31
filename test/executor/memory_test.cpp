// What the executor may assume of its memory, and what it must do when there is too little.
#include "kernels/executor.hpp"
#include "schedule/lane_writer.hpp"
#include "test/executor/job.hpp"

#include <algorithm>
#include <cstring>

namespace gpuccl::test {
namespace {

constexpr uint64_t era = uint64_t{1} << 32;

/// Epochs only grow, so a test takes the next era that no rank has been in.
uint64_t fresh_era() {
  uint64_t latest = 0;
  for (int rank = 0; rank < most_ranks; ++rank) {
    latest = std::max(latest, gpu_of(rank).arena_epoch());
  }
  return (latest / era + 1) * era;
}

void set_epochs(uint64_t epoch, uint64_t spread = 0) {
  for (int rank = 0; rank < most_ranks; ++rank) {
    gpu_of(rank).arena_epoch() = epoch + rank * spread;
  }
}

TEST_P(CarriedJob, CrossesTheEpochsAtWhichNarrowCountersWrap) {
  const Parts parts = generate({.gpus = 3});
  for (const uint64_t limit : {uint64_t{1} << 16, era}) {
    const uint64_t wrap = fresh_era() + limit;
    set_epochs(wrap - 60, 7);
    carriage.slice_bytes = 256;
    carriage.inbox_bytes = 0;
    for (int call = 0; call < 8; ++call) {
      ASSERT_TRUE(solves(parts, {.count = 1000}));
    }
    EXPECT_GT(gpu_of(0).arena_epoch(), wrap);
  }
}

TEST_P(CarriedJob, IgnoresFlagsOfAnEarlierEra) {
  const Parts parts = generate({.gpus = 3});
  first_rank = 1;
  for (int call = 0; call < 3; ++call) {
    set_epochs(fresh_era() + era - 1); // The next flag would be zero, as cleared memory is.
    ASSERT_TRUE(solves(parts, {.count = 1000}));
  }
}

TEST_P(CarriedJob, IgnoresOtherCallsDataThatLooksLikeFlags) {
  const Parts parts = generate({.kind = gpuccl_bcast, .gpus = 2});
  const Carriage tested = carriage;
  const uint64_t epoch = fresh_era() + 1000;
  // The first generation of the last call, with the same low half where LL looks for it.
  const uint64_t flag = epoch + 1;
  std::vector<uint64_t> poison(Gpu::arena_data_bytes / sizeof flag,
                               tested.protocol == Protocol::ll128 ? flag : flag << 32 | flag % era);
  set_epochs(epoch - 1000);
  for (const NamedCarriage &other : carriages()) {
    carriage = other.carriage;
    Problem problem = make_problem(parts[0].shape, {.count = 40000}, random);
    for (Image &image : problem.images) {
      std::memcpy(&image.after[image.output], poison.data(), problem.block_bytes);
    }
    Image &root = problem.images[0];
    std::memcpy(&root.before[root.input], poison.data(), problem.block_bytes);
    std::memcpy(&root.after[root.input], poison.data(), problem.block_bytes);
    ASSERT_TRUE(solves(parts, problem)) << other.name;
  }
  for (const Medium medium : {Medium::arena, Medium::window}) {
    copy(poison.data(), data_of(1, medium), data_bytes(medium));
  }
  carriage = tested;
  set_epochs(epoch);
  first_rank = 1;
  EXPECT_TRUE(solves(parts, {.count = 20000}));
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
  const auto room = std::make_unique<Mailroom>();
  execution.table = program.table.data();
  execution.device_room = execution.inbox_room = execution.proxy_room = room.get();
  execution.inbox_offset = 0;
  uint64_t covered = 0;
  for (unsigned position = 0; position < lane_positions(execution); ++position) {
    LaneTask task{};
    TaskMaker<SimpleProtocol<void>>(execution, 0, position).make(task);
    ASSERT_EQ(task.portion.first_local, address(era + covered));
    ASSERT_EQ(task.portion.target, address(8 * era + covered));
    covered += task.portion.bytes;
  }
  EXPECT_EQ(covered, block);
}

TEST(Layout, StaysWithinItsRoomForAnyShapeAndSize) {
  std::mt19937_64 random(5);
  const auto up_to = [&](unsigned bits) { return 1 + random() % (uint64_t{1} << random() % bits); };
  int laid_out = 0;
  for (int round = 0; round < 20000; ++round) {
    const Carriage carriage = carriages()[round % carriages().size()].carriage;
    ScheduleShape shape;
    shape.block_chunks = up_to(12);
    shape.most_lanes = up_to(9);
    shape.most_scratch_chunks = up_to(14) - 1;
    shape.most_count = up_to(3);
    const uint64_t block = up_to(40);
    const ScheduleLayout layout(shape, carriage, block);
    const Extent room = carriage.protocol == Protocol::simple
                            ? Extent{0, std::min(carriage.by_copy_engine ? ScheduleLayout::outboxes
                                                                         : ScheduleLayout::scratch,
                                                 data_bytes(carriage.medium))}
                            : lines_of(carriage.medium, carriage.protocol);
    ASSERT_EQ(layout.inboxes, room.offset);
    ASSERT_LE(size_t{shape.most_lanes} * layout.slots * layout.slot_bytes, room.bytes);
    ASSERT_LE(size_t{scratch_sets} * shape.most_scratch_chunks * layout.slice_bytes,
              Gpu::arena_data_bytes - ScheduleLayout::scratch);
    ASSERT_GE(layout.slots, messages_in_flight);
    ASSERT_GE(layout.chunk_bytes * shape.block_chunks, block);
    ASSERT_EQ(layout.slices, divide_up<uint64_t>(layout.chunk_bytes, layout.slice_bytes));
    ASSERT_EQ((layout.chunk_bytes | layout.slice_bytes) % vector_bytes, 0U);
    laid_out += layout.slices > 1 ? 1 : 0;
  }
  EXPECT_GT(laid_out, 1000);
}

TEST(Layout, GivesLlAndLl128LinesOfTheirOwn) {
  for (const Medium medium : {Medium::arena, Medium::window}) {
    const Extent ll = lines_of(medium, Protocol::ll);
    const Extent ll128 = lines_of(medium, Protocol::ll128);
    EXPECT_GE(ll.offset, data_bytes(medium) + sizeof(Mailroom));
    EXPECT_GE(ll128.offset, ll.offset + ll.bytes);
    EXPECT_LE(ll128.offset + ll128.bytes, medium == Medium::arena
                                              ? Gpu::arena_bytes - sizeof(ArenaControl)
                                              : Peer::pinned_bytes);
    EXPECT_EQ((sizeof(ArenaControl) | ll.offset | ll128.offset) % wire_line_bytes, 0U);
  }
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
  EXPECT_EQ(protocol_for({Protocol::ll128, Medium::window}, Backend::cuda), Protocol::simple);
  EXPECT_EQ(protocol_for({Protocol::ll, Medium::window}, Backend::hip), Protocol::ll);
  EXPECT_EQ(protocol_for({Protocol::ll, Medium::arena, true}, Backend::cuda), Protocol::simple);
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
