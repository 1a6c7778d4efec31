// Runs a plain call's schedule: one executor kernel on each rank, and any proxy beside it.
#pragma once

#include "exec/kernel_run.hpp"
#include "exec/schedule_launch.hpp"
#include "transport/copy_proxy.hpp"

namespace gpuccl {

class ScheduleRun {
public:
  /// As a ScheduleLaunch. The program and the ends must outlive it.
  ScheduleRun(Gpu &gpu, ExecutorEnds &ends, const ScheduleProgram &program,
              const SlotOptions &slot_options, const ScheduleCall &call,
              const ScheduleLaunch::DirectMemory &direct = {})
      : gpu_(gpu), ends_(ends), program_(program),
        launch_(gpu, ends, program, slot_options, call, direct) {}
  ScheduleRun(const ScheduleRun &) = delete;
  ScheduleRun &operator=(const ScheduleRun &) = delete;
  ~ScheduleRun() {
    if (!at_rest()) {
      keep_for_good(std::make_shared<ScheduleLaunch>(launch_));
    }
  }

  /// Once every rank has its run. The courier is for the peers that no link serves.
  void start(Queue queue, net::Courier *courier = nullptr);
  /// True once this rank's output is complete, and its messages have left.
  bool advance();

  [[nodiscard]] const ScheduleLaunch &launch() const { return launch_; }
  [[nodiscard]] bool at_rest() const { return !kernel_ || kernel_->at_rest(); }
  [[nodiscard]] unsigned resumptions() const { return kernel_ ? kernel_->resumptions() : 0; }

private:
  Gpu &gpu_;
  ExecutorEnds &ends_;
  const ScheduleProgram &program_;
  ScheduleLaunch launch_;
  std::optional<CopyProxy> copy_proxy_;
  std::optional<net::LaneProxy> network_proxy_;
  std::optional<KernelRun> kernel_;
};

} // namespace gpuccl
