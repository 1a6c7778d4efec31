#include "transport/stream_marks.hpp"

namespace gpuccl {

// A reset, or the runtime's exit handler, has taken their events with it.
StreamMarks::~StreamMarks() {
  if (device_ != nullptr && (place.runtime->ending || !device_->alive())) {
    drop(pending_.size());
    for (std::unique_ptr<StreamMark> &mark : spare_) {
      static_cast<void>(mark.release());
    }
  }
}

uint64_t StreamMarks::set(bool asks) {
  const std::lock_guard lock(mutex_);
  if (asks && place.runtime->default_stream_idle(place)) {
    drop(pending_.size());
  } else if (spare_.empty()) {
    pending_.push_back(place.runtime->mark_default_stream(place));
  } else {
    spare_.front()->renew();
    pending_.splice(pending_.end(), spare_, spare_.begin());
  }
  return passed_ + pending_.size();
}

void StreamMarks::ask() {
  const std::lock_guard lock(mutex_);
  if (!pending_.empty() && pending_.back()->passed()) {
    drop(pending_.size());
  }
  while (pending_.size() > 1 && pending_.front()->passed()) {
    drop(1);
  }
}

void StreamMarks::drop(size_t marks) {
  spare_.splice(spare_.begin(), pending_, pending_.begin(),
                std::next(pending_.begin(), static_cast<ptrdiff_t>(marks)));
  passed_ += marks;
}

// Where two threads come to ask at once, the first mark stays.
void StreamPosition::set(bool asks) {
  uint64_t before = unset;
  std::atomic_ref(mark_).compare_exchange_strong(before, marks_->set(asks));
}

bool StreamPosition::passed(bool asks) {
  const std::atomic_ref mark(mark_);
  if (mark == unset) {
    set(true);
  }
  if (asks && !marks_->passed(mark)) {
    marks_->ask();
  }
  return marks_->passed(mark);
}

} // namespace gpuccl
