#include "kernels/arithmetic/reductions.hpp"
#include "test/executor/job.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <set>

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

// With 2 to 9 ranks, whose operands make every sum and every quotient exact.
TEST_F(Job, EveryGeneratorAverages) {
  constexpr size_t count = 301;
  std::set<std::string_view> ran;
  for (const planner::Method *method : planner::methods()) {
    for (const gpuccl_kind kind : {gpuccl_allreduce, gpuccl_reduce, gpuccl_reduce_scatter_block}) {
      for (int nodes = 1; nodes <= most_ranks; ++nodes) {
        for (int gpus = nodes > 1 ? 1 : 2; nodes * gpus <= most_ranks; ++gpus) {
          const int ranks = nodes * gpus;
          const Parts parts =
              generate({method->name, kind, nodes, gpus, 1 + static_cast<int>(random() % 3),
                        random() % 2 == 1, static_cast<int>(random() % ranks)});
          if (parts.empty()) {
            continue;
          }
          const size_t blocks = kind == gpuccl_reduce_scatter_block ? ranks : 1;
          std::vector<Allocation> memories;
          std::vector<ScheduleCall> calls;
          for (int rank = 0; rank < ranks; ++rank) {
            std::vector<float> operands(2 * blocks * count);
            std::iota(operands.begin(), operands.end(), 2 * rank);
            char *memory =
                memories.emplace_back(gpu_of(0).device(), operands.size() * sizeof(float)).get();
            copy(operands.data(), memory, operands.size() * sizeof(float));
            char *output = memory + (parts[0].shape.in_place ? 0 : blocks * count * sizeof(float));
            calls.push_back({{GPUCCL_ELEMENT_F32, GPUCCL_OPERATOR_AVERAGE},
                             memory,
                             output,
                             count * sizeof(float)});
          }
          drive(parts, calls);
          for (int rank = 0; rank < ranks; ++rank) {
            std::vector<float> found(count);
            std::vector<float> expected(count);
            copy(calls[rank].output, found.data(), count * sizeof(float));
            std::iota(expected.begin(), expected.end(),
                      ranks - 1 + (blocks > 1 ? rank * count : 0));
            ASSERT_TRUE(found == expected || (kind == gpuccl_reduce && rank != parts[0].shape.root))
                << method->name << " " << kind << " on " << nodes << "x" << gpus << ", rank "
                << rank;
          }
          ran.insert(method->name);
        }
      }
    }
  }
  EXPECT_EQ(ran, (std::set<std::string_view>{"doubling", "forest", "rail_tree", "rails", "ring",
                                             "tree"}));
}

TEST_P(CarriedJob, HasExactlyTheCommonReductions) {
  const Parts parts = generate({.gpus = 2});
  int tried = 0;
  for (int index = 0; index < reduction_indices; ++index) {
    const Reduction reduction{static_cast<gpuccl_element>(index / GPUCCL_OPERATOR_COUNT),
                              static_cast<gpuccl_operator>(index % GPUCCL_OPERATOR_COUNT)};
    const ReductionFacts facts = facts_of(reduction);
    const bool expected = facts.relays;
    ASSERT_EQ(ScheduleLaunch::supports(reduction), expected) << "reduction " << index;
    // Only Simple divides, and the narrowest floats lose their last bits to that.
    const bool exact = reduction.op != GPUCCL_OPERATOR_AVERAGE ||
                       (slot_options.protocol == Protocol::simple && facts.element_bytes >= 4);
    if (expected && exact && !reduction.copies()) {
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
  EXPECT_THROW(ScheduleRun(gpu_of(0), ends_of(0), program, {}, call), DeviceError);
}

} // namespace
} // namespace gpuccl::test
