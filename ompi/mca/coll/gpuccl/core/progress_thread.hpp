// Advances nonblocking calls while the program computes. It starts at the first, keeps out of the
// way while the program polls them itself, and sleeps while there are none.
#pragma once

#include "core/process.hpp"

#include <condition_variable>
#include <functional>
#include <thread>

namespace gpuccl {

/// A thread starts out bound as the program is, often to the one core on which that computes. This
/// gives it the cores of that NUMA node, or with none, all that the job may use.
void leave_programs_core(const std::string &numa_node);

class ProgressThread {
public:
  /// `advance` returns whether there is more to do.
  ProgressThread(Process &process, std::function<bool()> advance)
      : process_(process), advance_(std::move(advance)) {}

  /// After a call has started. Only for one that is `urgent` does it cut a nap short.
  void wake(bool urgent);
  void note_poll() { polled_.store(true, std::memory_order_relaxed); }
  static bool is_this_thread();

private:
  void run(const std::stop_token &stop);
  void work(const std::stop_token &stop);

  Process &process_;
  std::function<bool()> advance_;
  std::atomic<bool> woken_ = false;
  std::atomic<bool> asleep_ = true;
  std::atomic<bool> polled_ = false;
  std::mutex mutex_;
  std::condition_variable_any alarm_;
  /// Last, to stop first.
  std::jthread thread_;
};

} // namespace gpuccl
