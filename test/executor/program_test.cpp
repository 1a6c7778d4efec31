// Orderings that only a GPU's weak memory would show to be missing.
#include "exec/schedule_program.hpp"
#include "plan/schedule/lane_writer.hpp"
#include "test/executor/schedules.hpp"

#include <gtest/gtest.h>

namespace gpuccl::test {
namespace {

using planner::Action;

std::vector<size_t> fenced_instructions(const Schedule &part) {
  const ScheduleProgram program(part);
  std::vector<size_t> fenced;
  for (size_t index = 0; index < program.table.size(); ++index) {
    if (program.table[index].has(Instruction::fenced)) {
      fenced.push_back(index);
    }
  }
  return fenced;
}

TEST(Program, FencesWhereOnlyMessagesOrderTwoLanes) {
  constexpr ChunkIndex shared{Area::output, 0};
  constexpr ChunkIndex other{Area::output, 1};
  const Lane writer{
      {1, 0}, {1, 0}, 0, {Action().receive().write(shared), Action().read(shared).send()}};
  const Lane reader{
      {1, 1}, {1, 1}, 0, {Action().receive().write(other), Action().read(shared).send()}};
  const Schedule part{{.ranks = 2, .block_chunks = 2, .most_lanes = 2}, 0, {writer, reader}};
  EXPECT_EQ(fenced_instructions(part), (std::vector<size_t>{1, 3}));
}

TEST(Program, LeavesRingsAndTreesWithoutFences) {
  for (const char *method : {"ring", "tree"}) {
    const Parts parts = generate({.method = method, .in_place = true});
    ASSERT_FALSE(parts.empty());
    for (const Schedule &part : parts) {
      EXPECT_EQ(fenced_instructions(part).size(), 0U) << method << ", rank " << part.rank;
    }
  }
}

TEST(Program, WaitsForTheEndOfAMessageBeforeItUsesAnyOfIt) {
  const ScheduleProgram program(three_operand_reduce()[0]);
  EXPECT_EQ(program.table.at(0).flags, Instruction::receives);
  EXPECT_EQ(program.table.at(0).piece, 1U);
}

} // namespace
} // namespace gpuccl::test
