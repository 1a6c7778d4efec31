// The work that the default stream had when some calls started. It is looked at as late as can be,
// since that takes a microsecond which the offers' travel can hide. Thread-safe.
#pragma once

#include "device/device.hpp"

#include <atomic>
#include <exception>
#include <mutex>

namespace gpuccl {

class StreamOrder {
public:
  /// Must come before the program runs again, and can add work. Any error shows in the others.
  void fix(Device &device) noexcept;
  /// Whether that work is done.
  bool passed(Device &device);
  /// Makes what is launched aside from now on wait for it.
  void hold_aside_queue(Device &device);

private:
  StreamMark &mark(Device &device);

  std::mutex mutex_;
  std::atomic<bool> passed_ = false;
  std::atomic<bool> holds_ = false;
  std::unique_ptr<StreamMark> mark_;
  std::exception_ptr failure_;
};

} // namespace gpuccl
