// The thread behind streams, one for each process. It carries what kernels send to other nodes,
// runs their host tasks, and attends to every watchdog 50 times a second.
#pragma once

#include "stream/deadlock_detector.hpp"
#include "stream/proxy_task.hpp"

#include <condition_variable>
#include <thread>

namespace gpuccl::stream {

class Proxy {
public:
  explicit Proxy(Process &process)
      : process_(process), thread_([this](const std::stop_token &stop) { run(stop); }) {}

  static bool is_this_thread();

  void watch(StreamContext &context);
  /// Throws unless the thread may use Open MPI. Must come before a kernel waits for any task.
  void prepare(Device &device);
  void add(ProxyTask &task);
  /// With its tasks.
  void forget(const StreamContext &context);
  /// After a launch that has work for a task.
  void wake();

private:
  enum class Load : uint8_t { none, expected, moving };

  void run(const std::stop_token &stop);
  void tick();
  Load advance_tasks();
  void poll();

  Process &process_;
  std::once_flag prepared_;
  std::atomic<bool> uses_mpi_ = false;
  /// Held by the thread while it works on these.
  std::mutex mutex_;
  std::vector<StreamContext *> contexts_;
  DeadlockDetector deadlocks_{process_};
  std::vector<ProxyTask *> tasks_;
  std::mutex sleep_mutex_;
  std::condition_variable_any alarm_;
  std::atomic<bool> woken_ = false;
  /// Last, to start last and to stop first.
  std::jthread thread_;
};

} // namespace gpuccl::stream
