// Advances nonblocking calls while the program computes. It sleeps while there are none.
#pragma once

#include "engine/process.hpp"

#include <condition_variable>
#include <thread>

namespace gpuccl {

class ProgressThread {
public:
  ProgressThread(Process &process, const std::atomic<size_t> &pending)
      : process_(process), pending_(pending),
        thread_([this](const std::stop_token &stop) { run(stop); }) {}

  /// After `pending` has grown.
  void wake();

private:
  void run(const std::stop_token &stop);
  void move_near_nic();

  Process &process_;
  const std::atomic<size_t> &pending_;
  std::mutex mutex_;
  std::condition_variable_any work_;
  /// Last, to stop first.
  std::jthread thread_;
};

} // namespace gpuccl
