#include "engine/stream/keeper.hpp"

namespace gpuccl::stream {

std::shared_ptr<StreamEvent> Keeper::event() {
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

std::shared_ptr<PoolBlock> Keeper::pinned(size_t bytes) {
  const BesideCaptures beside(device->runtime());
  const std::lock_guard lock(mutex_);
  return pinned_.take(bytes);
}

void Keeper::keep(Holdings holdings, std::shared_ptr<StreamEvent> end) {
  const std::lock_guard lock(mutex_);
  has_queued_ = true;
  queued_.emplace_back(std::move(holdings), std::move(end));
}

void Keeper::keep_in_graph(Holdings holdings, Stream stream) {
  ++graphs_->live;
  const std::shared_ptr<void> token(nullptr, [graphs = graphs_](void *) {
    --graphs->live;
    graphs->one_gone = true;
  });
  device->streams().keep_in_graph(stream, token);
  const std::lock_guard lock(mutex_);
  in_graphs_.push_back({std::move(holdings), token});
}

bool Keeper::tidy(bool thorough) {
  if (!has_queued_ && !graphs_->one_gone) {
    return false;
  }
  const BesideCaptures beside(device->runtime());
  const std::lock_guard lock(mutex_);
  const size_t before = queued_.size() + in_graphs_.size();
  while (!queued_.empty() && queued_.front().second->passed()) {
    queued_.pop_front();
  }
  if (thorough) {
    queued_.remove_if([](const auto &entry) { return entry.second->passed(); });
  }
  if (graphs_->one_gone && graphs_->one_gone.exchange(false)) {
    in_graphs_.remove_if([](const InGraph &entry) { return entry.token.expired(); });
  }
  has_queued_ = !queued_.empty();
  return queued_.size() + in_graphs_.size() < before;
}

void Keeper::abandon() {
  static auto *const abandoned = new std::list<InGraph>;
  abandoned->splice(abandoned->end(), in_graphs_);
}

} // namespace gpuccl::stream
