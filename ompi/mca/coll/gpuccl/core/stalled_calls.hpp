// The plain calls that the program has long been waiting for, for the search for deadlocks.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <vector>

namespace gpuccl {

struct StalledCall {
  /// Its number.
  unsigned communicator;
  /// The GPU has done all that came before it, and runs its kernels.
  bool ordered;
  /// World ranks.
  std::vector<int> awaited;
};

/// Thread-safe.
class StalledCalls {
public:
  /// A program may be testing a request, with other things in mind. After this long it is waiting.
  static constexpr std::chrono::seconds least_wait{10};

  /// To be repeated twice a second.
  void note(StalledCall call) {
    const std::lock_guard lock(mutex_);
    const std::pair key(call.communicator, call.ordered);
    calls_[key] = {Clock::now(), std::move(call)};
  }
  std::vector<StalledCall> recent() {
    const std::lock_guard lock(mutex_);
    std::erase_if(calls_, [](const auto &entry) {
      return Clock::now() - entry.second.first > std::chrono::seconds(1);
    });
    std::vector<StalledCall> calls;
    for (const auto &[key, entry] : calls_) {
      calls.push_back(entry.second);
    }
    return calls;
  }

private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  std::map<std::pair<unsigned, bool>, std::pair<Clock::time_point, StalledCall>> calls_;
};

} // namespace gpuccl
