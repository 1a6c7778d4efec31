#include "transport/station.hpp"

#include "device/faults.hpp"
#include "device/helper_thread.hpp"

#include <condition_variable>

namespace gpuccl {
namespace {

/// A freed buffer is gone within two sweeps: the owner's, then the peer's.
constexpr std::chrono::milliseconds sweep_period{200};

} // namespace

Peer &Station::self() {
  const std::lock_guard lock(mutex_);
  return self_ ? *self_ : self_.emplace();
}

const Peer &Station::connect(const SegmentAddress &address) {
  const std::lock_guard lock(mutex_);
  return peers_.try_emplace({address.pid, address.inode}, address).first->second;
}

Gpu *Station::gpu_for(const Location &location) {
  const std::lock_guard lock(mutex_);
  // An allocation that is still there shows that the device has not been reset.
  if (gpu_ != nullptr && location.allocation != 0 && location.allocation == last_allocation_ &&
      gpu_->device().holds(location)) {
    return gpu_.get();
  }
  last_allocation_ = location.allocation;
  if (gpu_ == nullptr || !gpu_->device().alive()) {
    const std::lock_guard no_sweep(sweep_mutex_);
    gpu_.reset();
    fault_point(Fault::device);
    generations_ = generations_ % UINT16_MAX + 1;
    gpu_ = std::make_unique<Gpu>(location.runtime->open(location.ordinal, location.context),
                                 self_ ? *self_ : self_.emplace(), generations_, launches_);
    if (!sweeper_.joinable()) {
      sweeper_ = std::jthread([this](const std::stop_token &stop) { sweep_until(stop); });
    }
  }
  return gpu_->device().holds(location) ? gpu_.get() : nullptr;
}

std::shared_ptr<Device> Station::device() {
  const std::lock_guard lock(mutex_);
  return gpu_ != nullptr ? gpu_->shared_device() : nullptr;
}

void Station::sweep_until(const std::stop_token &stop) {
  become_helper_thread("gpuccl-sweeper");

  std::condition_variable_any timer;
  std::unique_lock lock(sweep_mutex_);
  while (!timer.wait_for(lock, stop, sweep_period, [&] { return stop.stop_requested(); })) {
    if (gpu_ != nullptr && gpu_->device().alive()) {
      gpu_->device().runtime().allow_all_calls();
      gpu_->sweep();
      gpu_->device().disposal.catch_up();
    }
  }
}

} // namespace gpuccl
