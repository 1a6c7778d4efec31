#include "exec/average_marks.hpp"

#include <utility>

namespace gpuccl {

AverageMarks::AverageMarks(const Schedule &schedule)
    : cells_(schedule.shape, schedule.rank), flags_(schedule.lanes.size()),
      firsts_(schedule.lanes.size()) {
  const std::vector<Lane> &lanes = schedule.lanes;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    for (const Step &step : lanes[lane].steps) {
      firsts_[lane].push_back(flags_[lane].size());
      flags_[lane].resize(flags_[lane].size() + std::max(step.count, 1U));
    }
  }
  std::vector<size_t> done(lanes.size());
  for (bool moved = planner::combines(schedule.shape.kind); std::exchange(moved, false);) {
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      for (; done[lane] < lanes[lane].steps.size(); ++done[lane], moved = true) {
        const Step &step = lanes[lane].steps[done[lane]];
        if (step.after_lane != Step::no_lane && done[step.after_lane] <= step.after_step) {
          break;
        }
        visit(step, &flags_[lane][firsts_[lane][done[lane]]]);
      }
    }
  }
  for (uint32_t index = 0; index < cells_.chunks(Area::output); ++index) {
    if (const auto maker = makers_.find(cells_.of({Area::output, index}));
        maker != makers_.end() && maker->second != nullptr) {
      *maker->second |= Instruction::completes;
    }
  }
}

void AverageMarks::visit(const Step &step, uint32_t *flags) {
  const bool combines = int{step.receives} + int{step.reads} + int{step.accumulates} > 1;
  for (uint32_t piece = 0; piece < step.count; ++piece) {
    const auto source = step.reads ? makers_.find(cells_.of(step.source) + piece) : makers_.end();
    flags[piece] |=
        step.reads && source == makers_.end() ? uint32_t{Instruction::reads_operand} : 0;
    if (step.writes) {
      uint32_t *const maker = combines                  ? &flags[piece]
                              : source != makers_.end() ? source->second
                                                        : nullptr;
      makers_[cells_.of(step.target) + piece] = maker;
    }
  }
}

} // namespace gpuccl
