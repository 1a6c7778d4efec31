// The thread behind streams, one for each process. It carries what kernels send to other nodes,
// runs their host tasks, and attends to every watchdog 50 times a second.
#pragma once

#include "core/progress_thread.hpp"
#include "stream/deadlock_detector.hpp"
#include "stream/proxy_task.hpp"

namespace gpuccl::stream {

class Proxy {
public:
  explicit Proxy(Process &process) : process_(process) {}

  void watch(StreamContext &context);
  /// Throws unless the thread may use Open MPI. Must come before a kernel waits for any task.
  void prepare(Device &device);
  void add(ProxyTask &task);
  /// With its tasks.
  void forget(const StreamContext &context);
  /// After a launch that has work for a task.
  void wake() { thread_.wake(true); }

private:
  using Load = ProgressThread::Load;

  Load advance();
  void tick();
  Load advance_tasks();

  Process &process_;
  std::once_flag prepared_;
  std::atomic<bool> uses_mpi_ = false;
  /// Held by the thread while it works on these.
  std::mutex mutex_;
  std::vector<StreamContext *> contexts_;
  DeadlockDetector deadlocks_{process_};
  std::vector<ProxyTask *> tasks_;
  std::chrono::steady_clock::time_point last_tick_;
  /// Last, to stop first.
  ProgressThread thread_{ProgressThread::Role::proxy,
                         [this](ProgressThread &) { return advance(); }};
};

} // namespace gpuccl::stream
