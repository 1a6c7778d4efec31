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

  /// The latest calls that all went to one stream, or to one stream in one capture.
  struct Streak {
    Stream stream = nullptr;
    StreamState state;
    /// The default stream waits for it.
    bool is_blocking = false;
    /// As the process counts its launches, from 1.
    uint64_t first = 0;
    uint64_t last = 0;
    /// Calls on another stream came before it, and may not have run yet.
    bool follows_another = false;

    [[nodiscard]] bool is_on(Stream other, StreamState its) const {
      return last > 0 && stream == other && state.id == its.id && state.capture == its.capture;
    }
  };

  /// Puts the stream behind the last call, for that launch.
  void follow(Stream stream, StreamState state, uint64_t launch);
  /// Outside captures, and in one. Needs no `mutex`, which a launch that waits may hold.
  std::array<Streak, 2> streaks() {
    const std::lock_guard lock(streaks_mutex_);
    return streaks_;
  }
  /// `end` is recorded after a call.
  void note(StreamState state, std::shared_ptr<StreamEvent> end);
  /// Device memory until the next call. An outgrown block lasts as long as some holdings have it.
  char *take_scratch(size_t bytes, Holdings &holdings);
  /// Whether its calls outside graphs are done.
  [[nodiscard]] bool at_rest() const { return ends_[0] == nullptr || ends_[0]->passed(); }

  std::mutex mutex;

private:
  Device &device_;
  std::shared_ptr<Allocation> scratch_;
  size_t scratch_bytes_ = 0;
  size_t scratch_used_ = 0;
  std::mutex streaks_mutex_;
  std::array<Streak, 2> streaks_;
  std::array<std::shared_ptr<StreamEvent>, 2> ends_;
};

} // namespace gpuccl::stream
