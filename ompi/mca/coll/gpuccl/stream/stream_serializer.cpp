#include "stream/stream_serializer.hpp"

#include "device/faults.hpp"

#include <algorithm>
#include <utility>

namespace gpuccl::stream {

char *StreamSerializer::take_scratch(size_t bytes, Holdings &holdings) {
  bytes = round_up<size_t>(bytes, 256);
  if (scratch_ == nullptr || scratch_used_ + bytes > scratch_bytes_) {
    const size_t grown = std::max({bytes, scratch_bytes_ + scratch_bytes_ / 2, size_t{64} << 10});
    fault_point(Fault::allocate);
    scratch_ = std::make_shared<Allocation>(device_, grown);
    scratch_bytes_ = grown;
    scratch_used_ = 0;
  }
  if (holdings.empty() || holdings.back() != scratch_) {
    holdings.push_back(scratch_);
  }
  return scratch_->get() + std::exchange(scratch_used_, scratch_used_ + bytes);
}

void StreamSerializer::follow(Stream stream, StreamState state, uint64_t launch) {
  scratch_used_ = 0;
  const bool captured = state.capture != 0;
  Streak streak = streaks_[captured ? 1 : 0];
  const bool goes_on = streak.is_on(stream, state);
  if (const std::shared_ptr<StreamEvent> &end = ends_[captured ? 1 : 0];
      end != nullptr &&
      (captured ? streak.state.capture == state.capture && !goes_on : !goes_on || state.id == 0)) {
    end->hold(stream);
  }
  if (!goes_on) {
    streak = {stream, state,  !captured && device_.streams().is_blocking(stream),
              launch, launch, !captured && streak.last > 0};
  }
  streak.last = launch;
  const std::lock_guard lock(streaks_mutex_);
  streaks_[captured ? 1 : 0] = streak;
}

void StreamSerializer::note(StreamState state, std::shared_ptr<StreamEvent> end) {
  ends_[state.capture != 0 ? 1 : 0] = std::move(end);
}

} // namespace gpuccl::stream
