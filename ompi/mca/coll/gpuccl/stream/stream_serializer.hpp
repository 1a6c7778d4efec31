// Calls that share counters and scratch memory, and so must run one after another whatever their
// streams: a communicator's collectives, its sends to one rank, or its receives from one.
#pragma once

#include "device/allocation.hpp"
#include "stream/resource_tracker.hpp"

#include <mutex>
#include <vector>

namespace gpuccl::stream {

class StreamSerializer {
public:
  explicit StreamSerializer(Device &device) : device_(device) {}

  /// Puts the stream behind the last call.
  void follow(Stream stream, StreamState state);
  /// `end` is recorded after a call.
  void note(Stream stream, StreamState state, std::shared_ptr<StreamEvent> end);
  /// Device memory until the next call. An outgrown block lasts as long as some holdings have it.
  char *take_scratch(size_t bytes, Holdings &holdings);
  /// Whether its calls outside graphs are done.
  [[nodiscard]] bool at_rest() const { return queued_.end == nullptr || queued_.end->passed(); }

  std::mutex mutex;

private:
  struct Last {
    std::shared_ptr<StreamEvent> end;
    Stream stream = nullptr;
    StreamState state;
  };

  Device &device_;
  std::shared_ptr<Allocation> scratch_;
  size_t scratch_bytes_ = 0;
  size_t scratch_used_ = 0;
  Last queued_;
  Last captured_;
};

} // namespace gpuccl::stream
