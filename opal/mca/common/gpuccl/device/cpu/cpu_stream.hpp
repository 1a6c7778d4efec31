// A stream of the CPU back end.
#pragma once

#include "device/cpu/hardware_queue.hpp"
#include "device/streams.hpp"

#include <atomic>
#include <vector>

namespace gpuccl::cpu {

/// Streams that join a capture share it, and its work then runs in the order in which it came.
struct Capture {
  uint64_t id;
  std::vector<Work> work{};
  std::vector<std::shared_ptr<void>> tokens{};
  std::atomic<bool> ended = false;
  /// The call that a GPU's runtime would not have allowed.
  std::atomic<const char *> spoiled_by = nullptr;
};

class WorkStream {
public:
  using Clock = HardwareQueue::Clock;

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
  bool reached(Clock::time_point moment) { return queue_->reached(this, moment); }
  [[nodiscard]] HardwareQueue &queue() const { return *queue_; }

  /// Null unless it is being captured.
  [[nodiscard]] std::shared_ptr<Capture> capture() const;
  void join(std::shared_ptr<Capture> capture);
  /// If it is being captured.
  void spoil_capture(const char *call) const;

private:
  explicit WorkStream(std::shared_ptr<HardwareQueue> queue);

  std::shared_ptr<HardwareQueue> queue_;
  mutable std::mutex mutex_;
  std::shared_ptr<Capture> capture_;
};

} // namespace gpuccl::cpu
