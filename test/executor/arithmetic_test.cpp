#include "kernels/reductions.hpp"
#include "test/executor/job.hpp"

#include <algorithm>
#include <cstring>

namespace gpuccl::test {
namespace {

TEST_P(CarriedJob, CombinesTheMessageThenTheSourceThenTheTarget) {
  const Parts parts = three_operand_reduce();
  cramp();
  ASSERT_TRUE(solves(parts, {5003, 4, 1}));

  // Any other grouping loses the 1.
  constexpr std::array<float, 3> inputs{1e30F, 1, -1e30F};
  Problem problem = make_problem(parts[0].shape, {.count = 100}, random);
  problem.reduction = {GPUCCL_ELEMENT_F32, GPUCCL_OPERATOR_SUM};
  const auto fill = [&](Bytes &memory, size_t first, float value) {
    std::memcpy(&memory[first], std::vector<float>(100, value).data(), problem.block_bytes);
  };
  for (size_t rank = 0; rank < inputs.size(); ++rank) {
    Image &image = problem.images[rank];
    fill(image.before, image.input, inputs.at(rank));
    image.after = image.before;
  }
  fill(problem.images[0].after, problem.images[0].output, 1);
  EXPECT_TRUE(solves(parts, problem));
}

/// By the kernels of `fused`, which their own tests compare with plain arithmetic.
void reduce_on_the_host(Problem &problem) {
  const size_t ranks = problem.images.size();
  Launcher launcher(nullptr, problem.reduction, Queue::aside);
  uint64_t *words = launcher.add(Shape::fan, ranks, ranks, problem.block_bytes);
  for (Image &image : problem.images) {
    // Without this bit in any byte, no float is a NaN, whose bits differ between back ends.
    std::ranges::for_each(image.before, [](char &byte) { byte &= ~0x40; });
    image.after = image.before;
    words[ranks] = same_bits<uint64_t>(&image.after[image.output]);
    *words++ = same_bits<uint64_t>(&image.before[image.input]);
  }
  launcher.finish();
}

TEST_P(CarriedJob, HasExactlyTheReductionsThatRelay) {
  const Parts parts = generate({.gpus = 2});
  int tried = 0;
  for (int index = 0; index < reduction_indices; ++index) {
    const Reduction reduction{static_cast<gpuccl_element>(index / GPUCCL_OPERATOR_COUNT),
                              static_cast<gpuccl_operator>(index % GPUCCL_OPERATOR_COUNT)};
    const ReductionFacts facts = facts_of(reduction);
    const bool expected = facts.relays && reduction.op != GPUCCL_OPERATOR_AVERAGE;
    ASSERT_EQ(ScheduleRun::supports(reduction), expected) << "reduction " << index;
    if (expected && !reduction.copies()) {
      Problem problem = make_problem(parts[0].shape, {202, facts.element_bytes, 1}, random);
      problem.reduction = reduction;
      reduce_on_the_host(problem);
      ASSERT_TRUE(solves(parts, problem)) << "reduction " << index;
      ++tried;
    }
  }
  EXPECT_GE(tried, 64);
}

TEST_F(Job, RefusesAReductionThatItLacks) {
  const ScheduleProgram program(generate({})[0]);
  const ScheduleCall call{{GPUCCL_ELEMENT_I32_I32, GPUCCL_OPERATOR_MIN_INDEX}, nullptr, nullptr, 8};
  EXPECT_THROW(ScheduleRun(gpu_of(0), program, {}, call), DeviceError);
}

} // namespace
} // namespace gpuccl::test
