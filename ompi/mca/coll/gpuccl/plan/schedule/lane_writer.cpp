#include "plan/schedule/lane_writer.hpp"

#include <algorithm>

namespace gpuccl::planner {

void LaneWriter::add(int lane, Step step) {
  if (step.reads && !step.receives && cells_.of(step.source) == cells_.of(step.target)) {
    step.writes = false;
  }
  if (!step.writes && !step.sends) {
    return;
  }
  std::vector<Step> &steps = part_.lanes[lane].steps;
  const std::vector<Use> awaited = conflicts(lane, step);
  // A step has one dependency, so any others go before it as steps that only wait.
  steps.resize(steps.size() + std::max<size_t>(awaited.size(), 1));
  steps.back() = step;
  for (auto waiter = steps.rbegin(); const Use &use : awaited) {
    part_.lanes[use.lane].steps[use.step].awaited = true;
    waiter->after_lane = static_cast<int16_t>(use.lane);
    waiter->after_step = use.step;
    ++waiter;
  }
  record({lane, static_cast<uint32_t>(steps.size() - 1)}, step);
}

std::vector<LaneWriter::Use> LaneWriter::conflicts(int lane, const Step &step) const {
  std::vector<Use> found;
  const auto note = [&](Use use) {
    if (use.lane != Step::no_lane && use.lane != lane && std::ranges::count(found, use) == 0) {
      found.push_back(use);
    }
  };
  for (uint32_t offset = 0; offset < step.count; ++offset) {
    const auto source = step.reads ? uses_.find(cells_.of(step.source) + offset) : uses_.end();
    if (source != uses_.end()) {
      note(source->second.writer);
    }
    const auto target = step.writes ? uses_.find(cells_.of(step.target) + offset) : uses_.end();
    if (target != uses_.end()) {
      // Readers have waited for the writer already.
      const Uses &uses = target->second;
      std::ranges::for_each(uses.readers.empty() ? std::vector{uses.writer} : uses.readers, note);
    }
  }
  return found;
}

void LaneWriter::record(Use use, const Step &step) {
  for (uint32_t offset = 0; offset < step.count; ++offset) {
    if (step.reads && !cells_.is_read_only(cells_.of(step.source))) {
      uses_[cells_.of(step.source) + offset].readers.push_back(use);
    }
    if (step.writes) {
      uses_[cells_.of(step.target) + offset] = {use, {}};
    }
  }
}

} // namespace gpuccl::planner
