#include "transport/local_context.hpp"

#include "device/faults.hpp"
#include "device/helper_thread.hpp"

#include <cstdlib>

namespace gpuccl {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::nanoseconds sweep_period = 200ms;

/// The runtime takes itself down in an exit handler, and no sweep may be in it then or later.
struct ExitGuard {
  std::atomic<Runtime *> runtime = nullptr;
  std::atomic<int> sweeps = 0;

  /// For a runtime that has started. Handlers run from the newest on, so this one is before its.
  void watch(Runtime &started);
};

constinit ExitGuard exit_guard;

void ExitGuard::watch(Runtime &started) {
  runtime = &started;
  std::atexit([] {
    exit_guard.runtime.load()->ending = true;
    // A sweep may be behind a kernel that never ends, and a child of fork() has lost its thread.
    for (int naps = 0; exit_guard.sweeps > 0 && naps < 1000; ++naps) {
      std::this_thread::sleep_for(1ms);
    }
  });
}

} // namespace

LocalContext::~LocalContext() {
  if (sweeper_.request_stop()) {
    sem_post(&self_->page().doorbell);
  }
}

Peer &LocalContext::own_page() {
  return *(self_ != nullptr ? self_ : self_ = std::make_shared<Peer>());
}

std::shared_ptr<const Peer> LocalContext::self() {
  const std::lock_guard lock(mutex_);
  return own_page().shared_from_this();
}

std::shared_ptr<const Peer> LocalContext::connect(const SegmentAddress &address) {
  const std::lock_guard lock(mutex_);
  const std::array key{address.process, address.key, address.offset};
  if (!peers_.contains(key)) {
    if (gpu_ == nullptr) { // Otherwise the sweeper does it.
      take_ended_peers();
    }
    peers_.emplace(key, Connected{std::make_shared<Peer>(address), {}});
  }
  Connected &known = peers_.at(key);
  std::shared_ptr<const Peer> in_use = known.in_use.lock();
  if (in_use == nullptr) {
    known.in_use = in_use = {known.peer.get(), [kept = known.peer](const Peer *) {}};
  }
  return in_use;
}

std::vector<std::shared_ptr<const Peer>> LocalContext::take_ended_peers() {
  std::vector<std::shared_ptr<const Peer>> ended;
  std::erase_if(peers_, [&](const auto &entry) {
    const Connected &known = entry.second;
    const bool has_ended = known.in_use.expired() && !is_alive(known.peer->address().process);
    if (has_ended) {
      ended.push_back(known.peer);
    }
    return has_ended;
  });
  return ended;
}

Gpu *LocalContext::gpu_for(const Location &location) {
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
    const Location place = location.on_any_gpu ? location.runtime->current(nullptr) : location;
    gpu_ = std::make_shared<Gpu>(place.runtime->open(place.ordinal, place.context), own_page(),
                                 generations_, launches_);
    if (!sweeper_.joinable()) {
      exit_guard.watch(*place.runtime);
      sweeper_ = std::jthread([this](const std::stop_token &stop) { sweep_until(stop); });
    }
  }
  return gpu_->device().holds(location) ? gpu_.get() : nullptr;
}

std::shared_ptr<const unsigned> LocalContext::take_window() {
  const std::lock_guard lock(mutex_);
  for (unsigned index = 0; index < Peer::windows; ++index) {
    if (windows_.at(index).expired()) {
      auto taken = std::make_shared<const unsigned>(index);
      windows_.at(index) = taken;
      return taken;
    }
  }
  return nullptr;
}

std::shared_ptr<Device> LocalContext::device() {
  const std::lock_guard lock(mutex_);
  return gpu_ != nullptr ? gpu_->shared_device() : nullptr;
}

void LocalContext::sweep() {
  std::unique_lock lock(mutex_);
  const std::lock_guard no_replacement(sweep_mutex_);
  if (gpu_ == nullptr || gpu_->device().runtime().ending || !gpu_->device().alive()) {
    return;
  }
  const auto ended = take_ended_peers();
  lock.unlock();
  for (const std::shared_ptr<const Peer> &peer : ended) {
    gpu_->forget(*peer);
  }
  try {
    gpu_->sweep();
    gpu_->device().deferred_free.catch_up();
  } catch (const DeviceError &) {
    return; // The GPU is being reset, or has faulted, which the program's next call finds.
  }
}

void LocalContext::sweep_until(const std::stop_token &stop) {
  become_helper_thread("gpuccl-sweeper");
  sem_t &doorbell = self_->page().doorbell;
  while (!stop.stop_requested()) {
    ++exit_guard.sweeps;
    sweep();
    --exit_guard.sweeps;
    const auto next = std::chrono::steady_clock::now().time_since_epoch() + sweep_period;
    const timespec time{next / 1s, (next % 1s) / 1ns};
    sem_clockwait(&doorbell, CLOCK_MONOTONIC, &time);
    while (!stop.stop_requested() && sem_trywait(&doorbell) == 0) {
    }
  }
}

} // namespace gpuccl
