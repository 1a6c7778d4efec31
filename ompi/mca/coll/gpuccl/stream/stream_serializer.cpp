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

void StreamSerializer::follow(Stream stream, StreamState state) {
  scratch_used_ = 0;
  if (state.capture != 0) {
    if (captured_.state.capture == state.capture && captured_.stream != stream) {
      captured_.end->hold(stream);
    }
  } else if (queued_.end != nullptr && (state.id == 0 || queued_.state.id != state.id)) {
    queued_.end->hold(stream);
  }
}

void StreamSerializer::note(Stream stream, StreamState state, std::shared_ptr<StreamEvent> end) {
  (state.capture != 0 ? captured_ : queued_) = Last{std::move(end), stream, state};
}

} // namespace gpuccl::stream
