// The executor for host buffers, run by the calling thread.
#pragma once

#include "kernels/executor/task.hpp"

#include <vector>

namespace gpuccl::cpu {

/// The lanes of a schedule on plain host memory, with Simple and any reduction. Each makes only the
/// task that it has come to, and keeps that while it waits.
class HostLanes {
public:
  explicit HostLanes(const Execution &execution)
      : execution_(execution), lanes_(execution.lanes), unfinished_(execution.lanes) {}

  /// Runs each as far as it gets. False if none moved.
  bool advance();
  [[nodiscard]] bool finished() const { return unfinished_ == 0; }

private:
  struct Lane {
    LaneTask task;
    unsigned position = 0;
    bool has_task = false;
    bool finished = false;
  };

  const Execution &execution_;
  std::vector<Lane> lanes_;
  unsigned unfinished_;
};

} // namespace gpuccl::cpu
