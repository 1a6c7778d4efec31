// Where the default stream stood when each message started. Asking the runtime takes five times as
// long as setting a mark, so messages set one each, and one question about the newest answers for
// all. Under the Messenger's lock.
#pragma once

#include "device/device.hpp"

#include <deque>

namespace gpuccl::p2p {

class StreamMarks {
public:
  /// `device` is the process's, if that is the GPU of that place.
  StreamMarks(const Location &place, std::shared_ptr<Device> device)
      : place_(place), device_(std::move(device)) {}
  StreamMarks(const StreamMarks &) = delete;
  StreamMarks &operator=(const StreamMarks &) = delete;
  ~StreamMarks();

  /// Returns the mark's number. With `asks`, the stream may turn out to need none.
  uint64_t set(bool asks);
  /// Lets the next passed() ask the runtime, if it needs to.
  void ask_anew() { may_ask_ = true; }
  bool passed(uint64_t mark);

private:
  void drop(size_t marks);

  Location place_;
  std::shared_ptr<Device> device_;
  /// That many have passed, and these follow.
  uint64_t passed_ = 0;
  std::deque<std::unique_ptr<StreamMark>> pending_;
  std::vector<std::unique_ptr<StreamMark>> spare_;
  bool may_ask_ = false;
};

} // namespace gpuccl::p2p
