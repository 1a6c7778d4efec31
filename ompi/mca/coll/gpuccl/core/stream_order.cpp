#include "core/stream_order.hpp"

namespace gpuccl {

bool StreamOrder::passed() {
  if (passed_) {
    return true;
  }
  const std::lock_guard lock(mutex_);
  if (mark_ == nullptr && !passed_ && !place.runtime->default_stream_idle(place)) {
    mark_ = place.runtime->mark_default_stream(place);
  }
  passed_ = mark_ == nullptr || mark_->passed();
  if (passed_) {
    mark_.reset();
  }
  return passed_;
}

} // namespace gpuccl
