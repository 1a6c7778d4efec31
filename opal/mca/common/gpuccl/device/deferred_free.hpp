// Freeing or unmapping device memory waits for all of a process's kernels, and holds up all its
// launches meanwhile. A kernel on a stream may be waiting for one of those launches, so while such
// kernels may run, this puts the work off. Thread-safe.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <utility>
#include <vector>

namespace gpuccl {

class DeferredFree {
public:
  /// Puts all off for as long as the result lives. `at_rest` says whether the kernels that were
  /// launched have ended. It must not wait.
  std::shared_ptr<void> put_off(std::function<bool()> at_rest) {
    const std::lock_guard lock(mutex_);
    is_claimed_ = true;
    return {nullptr, [this, claim = claims_.insert(claims_.end(), std::move(at_rest))](void *) {
              const std::lock_guard held(mutex_);
              claims_.erase(claim);
              is_claimed_ = !claims_.empty();
            }};
  }
  [[nodiscard]] bool is_claimed() const { return is_claimed_; }
  /// To be held over the launch of a kernel that may wait.
  [[nodiscard]] auto hold_for_launch() { return std::shared_lock(launches_); }

  /// `give_back` runs now, or else joins the backlog.
  void add(size_t bytes, std::function<void()> give_back) {
    const std::lock_guard lock(mutex_);
    if (claims_.empty()) {
      return give_back();
    }
    backlog_.push_back(std::move(give_back));
    backlog_bytes_ += bytes;
  }
  [[nodiscard]] size_t backlog_bytes() const { return backlog_bytes_; }

  /// Clears the backlog if no kernel can be waiting.
  void catch_up() {
    using Clock = std::chrono::steady_clock;
    constexpr std::chrono::microseconds time_to_ask_the_gpu{300};
    const std::unique_lock no_launch(launches_, std::try_to_lock);
    const std::lock_guard lock(mutex_);
    const Clock::time_point end = Clock::now() + time_to_ask_the_gpu;
    while (no_launch && *graphs == 0 && !backlog_.empty() && Clock::now() < end) {
      if (std::all_of(claims_.begin(), claims_.end(),
                      [](const auto &at_rest) { return at_rest(); })) {
        clear_backlog();
      }
    }
  }
  /// Waits for the whole GPU if there is a backlog.
  void flush() {
    const std::lock_guard lock(mutex_);
    clear_backlog();
  }

  /// Those with kernels that may wait. Nothing tells of a replay, so no moment is safe while there
  /// is one. The runtime may count down after the device is gone.
  const std::shared_ptr<std::atomic<int>> graphs = std::make_shared<std::atomic<int>>(0);

private:
  void clear_backlog() {
    for (const auto &give_back : std::exchange(backlog_, {})) {
      give_back();
    }
    backlog_bytes_ = 0;
  }

  std::shared_mutex launches_;
  std::mutex mutex_;
  std::list<std::function<bool()>> claims_;
  std::atomic<bool> is_claimed_ = false;
  std::vector<std::function<void()>> backlog_;
  std::atomic<size_t> backlog_bytes_ = 0;
};

} // namespace gpuccl
