// The work that a GPU's default stream had when some calls started. Thread-safe.
#pragma once

#include "device/device.hpp"

#include <atomic>
#include <mutex>

namespace gpuccl {

class StreamOrder {
public:
  explicit StreamOrder(const Location &place) : place(place) {}

  /// Whether that work is done. The first call takes a microsecond, and must come before the
  /// program runs again.
  bool passed();

  const Location place;

private:
  std::mutex mutex_;
  std::atomic<bool> passed_ = false;
  std::unique_ptr<StreamMark> mark_;
};

} // namespace gpuccl
