// The thread behind streams. It attends to every sentry 50 times a second, and runs the errands.
// Those have an engine of their own: a plain call may hold a lock while it waits for the GPU.
#pragma once

#include "engine/stream/errand.hpp"

#include <condition_variable>
#include <thread>

namespace gpuccl::stream {

class Steward {
public:
  explicit Steward(Process &process)
      : process_(process), thread_([this](const std::stop_token &stop) { run(stop); }) {}
  Steward(const Steward &) = delete;
  Steward &operator=(const Steward &) = delete;
  ~Steward();

  /// Ends the thread and its errands.
  void stop();

  static bool is_this_thread();
  /// The errands' engine, made at first need.
  Process &aside(Device &device);

  void watch(Sentry &sentry);
  void forget(Sentry &sentry);
  /// Returns a token. The errand retires when that is dropped.
  std::shared_ptr<void> take(std::shared_ptr<Errand> errand);
  /// Waits until the thread has seen which have retired by now.
  void take_stock();
  /// Destroys those that have retired, which takes the program's thread.
  void tidy();

private:
  void run(const std::stop_token &stop);
  bool run_errands();
  void poll();

  Process &process_;
  std::unique_ptr<Process> aside_;
  std::atomic<Network *> network_ = nullptr;
  std::mutex sentries_mutex_;
  std::vector<Sentry *> sentries_;
  std::once_flag acquainted_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  /// Of the thread over its errands.
  std::atomic<uint64_t> passes_ = 0;
  uint64_t wanted_passes_ = 0;
  std::vector<std::shared_ptr<Errand>> new_;
  std::vector<std::shared_ptr<Errand>> spent_;
  /// The thread's own.
  std::vector<std::shared_ptr<Errand>> errands_;
  /// Last, to start last.
  std::jthread thread_;
};

} // namespace gpuccl::stream
