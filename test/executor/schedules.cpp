#include "test/executor/schedules.hpp"

#include "plan/schedule/lane_writer.hpp"
#include "plan/schedule/verify.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <algorithm>
#include <numeric>

namespace gpuccl::test {
namespace {

using planner::Action;

constexpr ChunkIndex input{Area::input, 0};
constexpr ChunkIndex output{Area::output, 0};
constexpr ChunkIndex scratch{Area::scratch, 0};

Step after_first_lane(Step step) {
  step.after_lane = 0;
  return step;
}

Step awaited(Step step) {
  step.awaited = true;
  return step;
}

Parts verified(Parts parts) {
  planner::verify(parts);
  return parts;
}

} // namespace

Parts generate(const Request &request) {
  topo::Channel forwards;
  forwards.gpus.resize(request.gpus);
  std::iota(forwards.gpus.begin(), forwards.gpus.end(), 0);
  topo::Channel backwards = forwards;
  std::ranges::reverse(backwards.gpus);
  // Each GPU has one link for all its peers, so packed trees have chains as well as branches.
  topo::Plan plan = topo::plan_node(topo::switched_machine(request.gpus, 0).machine, false);
  plan.rings = plan.trees = {forwards, backwards};
  const auto placement = planner::Placement::regular(request.nodes, request.gpus);
  const planner::Task task{plan,         placement,        request.kind,
                           request.root, request.in_place, request.channels};
  Parts parts;
  for (int rank = 0; rank < placement.ranks(); ++rank) {
    const planner::Method *method =
        *std::ranges::find(planner::methods(), request.method, &planner::Method::name);
    auto part = planner::generate(*method, task, rank);
    if (!part) {
      return {};
    }
    parts.push_back(std::move(*part));
  }
  return verified(std::move(parts));
}

Parts three_operand_reduce() {
  const ScheduleShape shape{
      .kind = gpuccl_reduce, .ranks = 3, .block_chunks = 2, .most_lanes = 2, .most_count = 2};
  Step all_three = after_first_lane(Action(2).receive().read(input).write(output));
  all_three.accumulates = true;
  const Step give = Action(2).read(input).send();
  return verified({{shape,
                    0,
                    {{{}, {1, 0}, 0, {awaited(Action(2).receive().write(output))}},
                     {{}, {2, 0}, 0, {all_three}}}},
                   {shape, 1, {{{0, 0}, {}, 0, {give}}}},
                   {shape, 2, {{{0, 1}, {}, 0, {give}}}}});
}

Parts bcast_through_scratch() {
  const ScheduleShape shape{
      .kind = gpuccl_bcast, .ranks = 3, .most_lanes = 2, .most_scratch_chunks = 1};
  const Step pass_on = after_first_lane(Action().read(scratch).write(output).send());
  return verified({{shape, 0, {{{1, 0}, {}, 0, {Action().read(input).write(output).send()}}}},
                   {shape,
                    1,
                    {{{}, {0, 0}, 0, {awaited(Action().receive().write(scratch))}},
                     {{2, 0}, {}, 0, {pass_on}}}},
                   {shape, 2, {{{}, {1, 1}, 0, {Action().receive().write(output)}}}}});
}

} // namespace gpuccl::test
