#include "exec/schedule_run.hpp"

namespace gpuccl {

void ScheduleRun::start(Queue queue, net::Courier *courier) {
  const Execution &execution = launch_.execution;
  const uint64_t epoch =
      std::exchange(ends_.epoch, ends_.epoch + execution.slices * slice_generations);
  if (execution.by_copy_engine) {
    copy_proxy_.emplace(gpu_.device().copy_engine(), execution, epoch);
    for (unsigned lane = 0; lane < program_.lanes.size(); ++lane) {
      if (const ScheduleProgram::LaneTraffic &traffic = program_.lanes[lane];
          traffic.to_end.messages > 0) {
        copy_proxy_->serve(lane, traffic.to_end, traffic.message_chunks);
      }
    }
  } else if (launch_.boxes != nullptr) {
    hand_lanes_to(network_proxy_.emplace(*courier, execution, epoch, launch_.boxes->block),
                  program_, execution);
  }
  ProgramWriter writer;
  writer.open_rounds(nullptr, {}, {});
  writer.add_round({}, execution);
  writer.close_rounds();
  kernel_.emplace(gpu_, writer, queue);
}

// The kernel ends only once the network's proxy is done.
bool ScheduleRun::advance() {
  if (network_proxy_) {
    network_proxy_->advance();
  }
  const bool copied = !copy_proxy_ || copy_proxy_->advance();
  return kernel_->advance() && copied;
}

} // namespace gpuccl
