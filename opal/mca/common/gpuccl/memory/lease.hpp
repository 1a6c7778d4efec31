// The right to use this process's arena and host window, which all communicators share.
#pragma once

#include <cstdint>
#include <mutex>

namespace gpuccl {

/// A call needs the leases of several processes, and asks only once all its ranks have arrived.
/// So that two calls never wait for each other, the one with the lower id may wait for a lease and
/// the other gives back all that it holds.
class Lease {
public:
  enum class Answer : uint8_t { granted, wait, give_way };

  Answer request(uint64_t id) {
    const std::lock_guard lock(mutex_);
    if (id > holder_ || id > first_waiting_) {
      return Answer::give_way;
    }
    if (holder_ != nobody) {
      first_waiting_ = id;
      return Answer::wait;
    }
    holder_ = id;
    first_waiting_ = nobody;
    return Answer::granted;
  }

  [[nodiscard]] bool is_free() {
    const std::lock_guard lock(mutex_);
    return holder_ == nobody;
  }

  /// Gives back the lease, or the place in line for it.
  void release(uint64_t id) {
    const std::lock_guard lock(mutex_);
    holder_ = holder_ == id ? nobody : holder_;
    first_waiting_ = first_waiting_ == id ? nobody : first_waiting_;
  }

private:
  static constexpr uint64_t nobody = UINT64_MAX;

  std::mutex mutex_;
  uint64_t holder_ = nobody;
  uint64_t first_waiting_ = nobody;
};

} // namespace gpuccl
