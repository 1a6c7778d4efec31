#include "p2p/stream_marks.hpp"

namespace gpuccl::p2p {

// A reset, or the runtime's exit handler, has taken their events with it.
StreamMarks::~StreamMarks() {
  if (device_ != nullptr && (place_.runtime->ending || !device_->alive())) {
    drop(pending_.size());
    for (std::unique_ptr<StreamMark> &mark : spare_) {
      static_cast<void>(mark.release());
    }
  }
}

uint64_t StreamMarks::set(bool asks) {
  if (asks && place_.runtime->default_stream_idle(place_)) {
    drop(pending_.size());
  } else if (spare_.empty()) {
    pending_.push_back(place_.runtime->mark_default_stream(place_));
  } else {
    spare_.back()->renew();
    pending_.push_back(std::move(spare_.back()));
    spare_.pop_back();
  }
  return passed_ + pending_.size();
}

bool StreamMarks::passed(uint64_t mark) {
  if (mark > passed_ && std::exchange(may_ask_, false)) {
    if (pending_.back()->passed()) {
      drop(pending_.size());
    }
    while (pending_.size() > 1 && pending_.front()->passed()) {
      drop(1);
    }
  }
  return mark <= passed_;
}

void StreamMarks::drop(size_t marks) {
  for (; marks > 0; --marks, ++passed_) {
    spare_.push_back(std::move(pending_.front()));
    pending_.pop_front();
  }
}

} // namespace gpuccl::p2p
