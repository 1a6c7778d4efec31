#include "core/backlog.hpp"

namespace gpuccl {

void Backlog::add(uint32_t key, gpuccl_operation *operation, bool entered) {
  Operations &operations = entered ? entered_ : waiting_;
  operations.emplace_hint(operations.end(), key, operation);
}

void Backlog::advance(const std::function<void(gpuccl_operation &)> &enter,
                      const std::function<bool(gpuccl_operation &)> &poll) {
  while (entered_.size() < limit_ && !waiting_.empty()) {
    enter(*entered_.insert(waiting_.extract(waiting_.begin()))->second);
  }
  const size_t before = entered_.size();
  auto next = entered_.begin();
  const auto poll_window = [&] {
    for (size_t polled = 0; polled < window && next != entered_.end(); ++polled) {
      next = poll(*next->second) ? entered_.erase(next) : std::next(next);
    }
  };
  poll_window();
  if (next != entered_.end()) {
    next = next_key_ > next->first ? entered_.lower_bound(next_key_) : next;
    poll_window();
    next_key_ = next != entered_.end() ? next->first : 0;
  }
  if (!waiting_.empty()) {
    widen_if_stalled(entered_.size() < before);
  }
}

// Ever more slowly, as a rank that is only late must not make all of them take their memory.
void Backlog::widen_if_stalled(bool any_ended) {
  const Clock::time_point now = Clock::now();
  if (any_ended || stalled_since_ == Clock::time_point()) {
    stalled_since_ = now;
  } else if (now - stalled_since_ >= stall_limit_) {
    limit_ = entered_.size() + window;
    stalled_since_ = now;
    stall_limit_ = std::min(2 * stall_limit_, most_stall);
  }
}

} // namespace gpuccl
