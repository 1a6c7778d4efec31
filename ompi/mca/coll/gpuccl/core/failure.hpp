// Whether a communicator has failed, for all forms of call. The first cause stays. Thread-safe.
#pragma once

#include "core/error.hpp"

#include <atomic>
#include <mutex>
#include <optional>

namespace gpuccl {

class Failure {
public:
  void set(const Error &error) {
    const std::lock_guard lock(mutex_);
    if (!error_) {
      error_ = error;
      happened_.store(true, std::memory_order_release);
    }
  }

  /// Null while there is none.
  [[nodiscard]] const Error *get() const {
    return happened_.load(std::memory_order_acquire) ? &*error_ : nullptr;
  }

  /// The program knows of it: a call has returned it, it has been printed, or it was an abort.
  std::atomic<bool> told = false;

private:
  std::mutex mutex_;
  std::optional<Error> error_;
  std::atomic<bool> happened_ = false;
};

} // namespace gpuccl
