// Every generator's and every MSCCL file's schedules, by every protocol and transport.
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/msccl.hpp"
#include "test/executor/job.hpp"
#include "test/public_data.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>

namespace gpuccl::test {
namespace {

namespace fs = std::filesystem;

Sizes random_sizes(std::mt19937_64 &random, size_t most_bytes) {
  constexpr std::array<size_t, 4> alignments{1, 4, 16, 16};
  const size_t element_bytes = size_t{1} << random() % 4;
  const size_t limit = std::max<size_t>(most_bytes >> random() % 3 * 4, 8);
  return {1 + random() % (limit / element_bytes), element_bytes, alignments.at(random() % 4)};
}

TEST_P(CarriedJob, RunsEveryGenerator) {
  std::set<std::string_view> ran;
  for (const planner::Method *method : planner::methods()) {
    for (int kind = 0; kind < gpuccl_kinds; ++kind) {
      for (int round = 0; round < 8; ++round) {
        const int nodes = round < 4 ? 1 : 2 + static_cast<int>(random() % 3);
        const int gpus = 1 + static_cast<int>(random() % (most_ranks / nodes));
        const Parts parts = generate({method->name, static_cast<gpuccl_kind>(kind), nodes, gpus,
                                      1 + static_cast<int>(random() % 4), round % 2 == 1,
                                      static_cast<int>(random() % nodes) * gpus});
        if (parts.empty() || (ran.contains(method->name) && !sampled(random))) {
          continue;
        }
        cramp();
        ASSERT_TRUE(solves(parts, random_sizes(random, 12000)))
            << method->name << " " << planner::name_of(parts[0].shape.kind) << ", round " << round;
        ran.insert(method->name);
      }
    }
  }
  EXPECT_TRUE(
      std::ranges::includes(ran, std::set<std::string_view>{"pairwise", "pivot", "ring", "tree"}));
  EXPECT_GT(resumptions, 100U);
}

TEST_P(CarriedJob, TakesEverySmallCountAtAnyAddress) {
  for (size_t count = 0; count <= scaled_down<size_t>(130); ++count) {
    const Parts parts = generate({.gpus = 2, .in_place = count % 3 == 0});
    ASSERT_TRUE(solves(parts, {count, 1, count % 2 == 0 ? size_t{16} : 1}));
  }
}

TEST_P(CarriedJob, RunsLargeCallsAsTuned) {
  spin_limit = ScheduleCall().spin_limit;
  for (const size_t alignment : {16, 4, 1}) {
    const Parts parts = generate({.gpus = 3, .channels = 1, .in_place = alignment != 4});
    EXPECT_TRUE(solves(parts, {alignment == 16 ? size_t{3} << 17 : 300007, 4, alignment}));
  }
}

TEST_P(CarriedJob, RunsMoreLanesThanFitAtOnce) {
  const Parts parts = generate({.gpus = 8, .channels = 64});
  EXPECT_TRUE(solves(parts, {.count = 70001}));
  const Parts trees = generate({.method = "tree", .nodes = 4, .gpus = 2, .channels = 64});
  EXPECT_TRUE(solves(trees, {.count = 20001}));
}

TEST_P(CarriedJob, RunsWithAllRanksAtOnce) {
  concurrent = true;
  spin_limit = 100;
  slot_options.slice_bytes = 8 << 10;
  slot_options.inbox_bytes = 0;
  EXPECT_TRUE(solves(generate({.gpus = 3, .in_place = true}), {.count = 100003}));
  EXPECT_TRUE(solves(bcast_through_scratch(), {.count = 50003}));
}

std::vector<msccl::Program> published_programs() {
  std::set<fs::path> files;
  for (const fs::path &path : fs::recursive_directory_iterator(real_data())) {
    if (path.extension() == ".xml" &&
        path.lexically_relative(real_data()).string().find("msccl") != std::string::npos) {
      files.insert(path);
    }
  }
  std::vector<msccl::Program> programs;
  for (const fs::path &file : files) {
    std::ranges::move(msccl::read(file), std::back_inserter(programs));
  }
  return programs;
}

TEST_P(CarriedJob, RunsEveryPublishedMscclSchedule) {
  if (!fs::is_directory(real_data())) {
    GTEST_SKIP() << "needs the MSCCL files: set GPUCCL_TEST_DATA to their directory";
  }
  static const std::vector<msccl::Program> programs = published_programs();
  ASSERT_FALSE(programs.empty());
  for (const msccl::Program &program : programs) {
    if (!sampled(random)) {
      continue;
    }
    const size_t chunks = program.shape().block_chunks;
    slot_options = GetParam().slot_options;
    ASSERT_TRUE(solves(program.parts, {.count = chunks * 64})) << program.file;
    ASSERT_TRUE(solves(program.parts, random_sizes(random, 100))) << program.file;
    slot_options.slice_bytes = 96;
    slot_options.inbox_bytes = 0;
    ASSERT_TRUE(solves(program.parts, {chunks * 150 + 1, 4, 1})) << program.file;
  }
}

} // namespace
} // namespace gpuccl::test
