// Keeps what launches use for as long as they may run: until their event has passed, or their graph
// is gone. It lets go only in the program's threads. Thread-safe.
#pragma once

#include "memory/pool.hpp"

#include <atomic>
#include <list>
#include <mutex>

namespace gpuccl::stream {

using Holdings = std::vector<std::shared_ptr<const void>>;

class ResourceTracker {
public:
  explicit ResourceTracker(std::shared_ptr<Device> on) : device(std::move(on)), pinned_(device) {}

  /// It comes back for another use when it is dropped.
  std::shared_ptr<StreamEvent> event();
  std::shared_ptr<PoolBlock> pinned(size_t bytes) { return pinned_.take(bytes); }

  void keep(Holdings holdings, std::shared_ptr<StreamEvent> end);
  void keep_in_graph(Holdings holdings, Stream stream);
  /// Whether it has let go of anything. Unless `thorough`, it stops at the first event that has not
  /// passed.
  bool tidy(bool thorough);
  /// For what graphs still need when MPI ends.
  void abandon();

  const std::shared_ptr<Device> device;

private:
  struct Spares {
    std::mutex mutex;
    std::shared_ptr<Device> device;
    std::vector<std::unique_ptr<StreamEvent>> events;
  };

  struct InGraph {
    Holdings holdings;
    std::weak_ptr<void> token;
  };

  std::shared_ptr<Spares> spares_{new Spares{{}, device, {}}};

  std::shared_ptr<std::atomic<bool>> graph_gone_ = std::make_shared<std::atomic<bool>>(false);
  std::atomic<bool> has_queued_ = false;
  std::mutex mutex_;
  Pool pinned_;
  std::list<std::pair<Holdings, std::shared_ptr<StreamEvent>>> queued_;
  std::list<InGraph> in_graphs_;
};

} // namespace gpuccl::stream
