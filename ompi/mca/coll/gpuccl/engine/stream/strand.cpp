#include "engine/stream/strand.hpp"

#include "device/faults.hpp"

#include <algorithm>
#include <utility>

namespace gpuccl::stream {

char *Scratch::take(size_t bytes) {
  bytes = round_up<size_t>(bytes, 256);
  if (blocks_.empty() || used_ + bytes > bytes_) {
    const size_t grown = std::max({bytes, bytes_ + bytes_ / 2, size_t{64} << 10});
    fault_point(Fault::allocate);
    blocks_.emplace_back(device_, grown, kind_);
    bytes_ = grown;
    used_ = 0;
  }
  return blocks_.back().get() + std::exchange(used_, used_ + bytes);
}

void Strand::follow(Stream stream, StreamState state) {
  on_device.rewind();
  on_host.rewind();
  if (state.capture != 0) {
    if (captured_.state.capture == state.capture && captured_.stream != stream) {
      captured_.end->hold(stream);
    }
  } else if (queued_.end != nullptr && (state.id == 0 || queued_.state.id != state.id)) {
    queued_.end->hold(stream);
  }
}

void Strand::note(Stream stream, StreamState state, std::shared_ptr<StreamEvent> end) {
  (state.capture != 0 ? captured_ : queued_) = Last{std::move(end), stream, state};
}

} // namespace gpuccl::stream
