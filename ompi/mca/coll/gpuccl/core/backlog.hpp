// A communicator's nonblocking and persistent calls, from their start to their end. However many
// there are, a pass polls only so many, and only so many have anything under way.
//
// Ranks take those with the lowest keys first, and so the same ones. But a rank may wait for a
// later one, as persistent calls start in any order. So while none ends, more and more are let in.
#pragma once

#include "core/bridge.h"

#include <chrono>
#include <functional>
#include <map>

namespace gpuccl {

class Backlog {
public:
  static constexpr size_t window = 256;

  /// `entered` says that it has been polled already.
  void add(uint32_t key, gpuccl_operation *operation, bool entered);
  [[nodiscard]] bool empty() const { return entered_.empty() && waiting_.empty(); }

  /// Calls `enter` with each that is let in, and then `poll`, which says whether it has ended.
  void advance(const std::function<void(gpuccl_operation &)> &enter,
               const std::function<bool(gpuccl_operation &)> &poll);

private:
  using Clock = std::chrono::steady_clock;
  using Operations = std::multimap<uint32_t, gpuccl_operation *>;

  static constexpr Clock::duration least_stall = std::chrono::milliseconds(1);
  static constexpr Clock::duration most_stall = std::chrono::milliseconds(100);

  void widen_if_stalled(bool any_ended);

  Operations entered_;
  Operations waiting_;
  size_t limit_ = window;
  /// Those beyond the window are polled in turns, from this key on.
  uint32_t next_key_ = 0;
  Clock::time_point stalled_since_{};
  Clock::duration stall_limit_ = least_stall;
};

} // namespace gpuccl
