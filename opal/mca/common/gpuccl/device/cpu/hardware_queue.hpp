// A thread that runs the work of its streams in order. Each stream has its own, unless
// GPU_MAX_HW_QUEUES says how few they must share, as on HIP.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <thread>

namespace gpuccl::cpu {

using Work = std::function<void()>;

class HardwareQueue {
public:
  using Clock = std::chrono::steady_clock;

  /// For a new stream: the one with the fewest.
  static std::shared_ptr<HardwareQueue> deal();
  static bool are_few();
  /// Runs `work` once all queues are idle, and holds up all new work until then.
  static void when_all_are_idle(const Work &work);

  void add(const void *stream, Work work);
  /// Whether that stream's work from before `moment` has run. A null stream stands for all.
  bool reached(const void *stream, Clock::time_point moment);
  void wait(const void *stream);

private:
  struct Entry {
    const void *stream;
    Clock::time_point added;
    Work work;
  };

  [[nodiscard]] bool has_run(const void *stream, Clock::time_point moment) const;
  void run(const std::stop_token &stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  /// The first stays while it runs.
  std::deque<Entry> entries_;
  std::jthread thread_;
};

} // namespace gpuccl::cpu
