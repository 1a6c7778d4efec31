// Where a GPU's default stream stood when each call or message started. Asking the runtime takes
// five times as long as setting a mark, so one question about the newest answers for all.
// Thread-safe.
#pragma once

#include "device/device.hpp"

#include <atomic>
#include <list>
#include <mutex>

namespace gpuccl {

class StreamMarks {
public:
  /// `device` is the process's, if that is the GPU of that place.
  StreamMarks(const Location &place, std::shared_ptr<Device> device)
      : place(place), device_(std::move(device)) {}
  StreamMarks(const StreamMarks &) = delete;
  StreamMarks &operator=(const StreamMarks &) = delete;
  ~StreamMarks();

  /// Returns the mark's number. With `asks`, the stream may turn out to need none.
  uint64_t set(bool asks);
  /// Has the runtime say which have passed.
  void ask();
  /// As far as is known.
  [[nodiscard]] bool passed(uint64_t mark) const {
    return mark <= passed_.load(std::memory_order_acquire);
  }

  const Location place;

private:
  using Marks = std::list<std::unique_ptr<StreamMark>>;

  void drop(size_t marks);

  std::shared_ptr<Device> device_;
  std::mutex mutex_;
  /// That many have passed, and these follow.
  std::atomic<uint64_t> passed_ = 0;
  Marks pending_;
  Marks spare_;
};

/// One of those marks. While a call blocks, the program adds no work, so its mark is set only if
/// someone comes to ask.
class StreamPosition {
public:
  explicit StreamPosition(std::shared_ptr<StreamMarks> marks) : marks_(std::move(marks)) {}

  [[nodiscard]] const Location &place() const { return marks_->place; }
  /// Must come before the program runs again.
  void set(bool asks);
  /// Whether the work before it is done. Without `asks`, as far as is known.
  bool passed(bool asks = true);

private:
  static constexpr uint64_t unset = UINT64_MAX;

  std::shared_ptr<StreamMarks> marks_;
  uint64_t mark_ = unset;
};

} // namespace gpuccl
