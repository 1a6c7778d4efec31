#include "engine/stream_order.hpp"

namespace gpuccl {

StreamMark &StreamOrder::mark(Device &device) {
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  if (mark_ == nullptr) {
    mark_ = device.mark_default_stream();
  }
  return *mark_;
}

void StreamOrder::fix(Device &device) noexcept {
  const std::lock_guard lock(mutex_);
  try {
    if (!passed_) {
      mark(device);
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
}

bool StreamOrder::passed(Device &device) {
  if (!passed_) {
    const std::lock_guard lock(mutex_);
    const bool found_idle = mark_ == nullptr && !failure_ && device.default_stream_idle();
    passed_ = passed_ || found_idle || mark(device).passed();
  }
  return passed_;
}

void StreamOrder::hold_aside_queue(Device &device) {
  if (!passed_ && !holds_) {
    const std::lock_guard lock(mutex_);
    mark(device).hold_aside_queue();
    holds_ = true;
  }
}

} // namespace gpuccl
