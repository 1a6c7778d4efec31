// A stream of the CPU back end: a thread that runs its work in order.
#pragma once

#include "device/streams.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

namespace gpuccl::cpu {

using Work = std::function<void()>;

/// Streams that join a capture share it, and its work then runs in the order in which it came.
struct Capture {
  uint64_t id;
  std::vector<Work> work{};
  std::vector<std::shared_ptr<void>> tokens{};
  bool ended = false;
};

class WorkStream {
public:
  using Clock = std::chrono::steady_clock;

  WorkStream();
  WorkStream(const WorkStream &) = delete;
  WorkStream &operator=(const WorkStream &) = delete;
  /// Waits for its work.
  ~WorkStream();

  /// Null is the default stream. Throws if the handle is no stream's.
  static WorkStream &of(Stream handle);
  static bool exists(Stream handle);

  void add(Work work);
  void wait();
  static void wait_for_all();
  /// Whether all that came before that moment has run.
  bool reached(Clock::time_point moment);

  [[nodiscard]] uint64_t id() const { return id_; }
  /// Null unless it is being captured.
  [[nodiscard]] std::shared_ptr<Capture> capture() const {
    return capture_ != nullptr && !capture_->ended ? capture_ : nullptr;
  }
  void join(std::shared_ptr<Capture> capture) { capture_ = std::move(capture); }

  static uint64_t next_id();

private:
  void run(const std::stop_token &stop);

  uint64_t id_ = next_id();
  std::shared_ptr<Capture> capture_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  /// The first stays while it runs.
  std::deque<std::pair<Clock::time_point, Work>> queue_;
  std::jthread thread_;
};

} // namespace gpuccl::cpu
