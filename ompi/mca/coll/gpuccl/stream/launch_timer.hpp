// Gives a launch's time on the GPU to its calls' lines in the report, in equal shares.
#pragma once

#include "core/report.hpp"
#include "device/streams.hpp"

namespace gpuccl::stream {

class LaunchTimer {
public:
  /// Null for most launches. Timing one costs about as much as a short call, so after a process's
  /// first thousand it takes one in 16, which stands for the others.
  static std::shared_ptr<LaunchTimer> sample(Report &report, Streams &streams, uint64_t launch,
                                             std::vector<ReportKey> calls) {
    constexpr uint64_t always_timed = 1000;
    constexpr int stride = 16;
    // By the golden ratio, which keeps step with no program's period.
    const bool is_drawn = launch * 0x9e3779b97f4a7c15U < UINT64_MAX / stride;
    if (calls.empty() || (launch > always_timed && !is_drawn)) {
      return nullptr;
    }
    return std::make_shared<LaunchTimer>(report, streams.make_stopwatch(), std::move(calls),
                                         launch > always_timed ? stride : 1);
  }

  LaunchTimer(Report &report, std::unique_ptr<Stopwatch> stopwatch, std::vector<ReportKey> calls,
              int weight)
      : stopwatch(std::move(stopwatch)), report_(report), calls_(std::move(calls)),
        weight_(weight) {}
  LaunchTimer(const LaunchTimer &) = delete;
  LaunchTimer &operator=(const LaunchTimer &) = delete;
  /// It is among the launch's holdings, and so outlasts the launch.
  ~LaunchTimer() {
    const auto share = stopwatch->elapsed() * weight_ / std::ssize(calls_);
    for (const ReportKey &call : calls_) {
      report_.add_time(call, share);
    }
  }

  const std::unique_ptr<Stopwatch> stopwatch;

private:
  Report &report_;
  std::vector<ReportKey> calls_;
  int weight_;
};

} // namespace gpuccl::stream
