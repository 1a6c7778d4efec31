#include "stream/resource_tracker.hpp"

#include "core/abandoned.hpp"

namespace gpuccl::stream {

std::shared_ptr<StreamEvent> ResourceTracker::event() {
  std::unique_ptr<StreamEvent> event;
  if (const std::lock_guard lock(spares_->mutex); !spares_->events.empty()) {
    event = std::move(spares_->events.back());
    spares_->events.pop_back();
  }
  return {(event != nullptr ? std::move(event) : device->streams().make_event()).release(),
          [spares = spares_](StreamEvent *used) {
            const std::lock_guard lock(spares->mutex);
            spares->events.emplace_back(used);
          }};
}

void ResourceTracker::keep(Holdings holdings, std::shared_ptr<StreamEvent> end) {
  const std::lock_guard lock(mutex_);
  has_queued_ = true;
  queued_.emplace_back(std::move(holdings), std::move(end));
}

void ResourceTracker::keep_in_graph(Holdings holdings, Stream stream) {
  ++*device->deferred_free.graphs;
  const std::shared_ptr<void> token(
      nullptr, [live = device->deferred_free.graphs, gone = graph_gone_](void *) {
        --*live;
        *gone = true;
      });
  device->streams().keep_in_graph(stream, token);
  const std::lock_guard lock(mutex_);
  in_graphs_.push_back({std::move(holdings), token});
}

bool ResourceTracker::tidy(bool thorough) {
  if (!has_queued_ && !*graph_gone_) {
    return false;
  }
  const std::lock_guard lock(mutex_);
  const size_t before = queued_.size() + in_graphs_.size();
  while (!queued_.empty() && queued_.front().second->passed()) {
    queued_.pop_front();
  }
  if (thorough) {
    queued_.remove_if([](const auto &entry) { return entry.second->passed(); });
  }
  if (*graph_gone_ && graph_gone_->exchange(false)) {
    in_graphs_.remove_if([](const InGraph &entry) { return entry.token.expired(); });
  }
  has_queued_ = !queued_.empty();
  return queued_.size() + in_graphs_.size() < before;
}

void ResourceTracker::abandon() {
  keep_for_good(std::make_shared<std::list<InGraph>>(std::exchange(in_graphs_, {})));
}

} // namespace gpuccl::stream
