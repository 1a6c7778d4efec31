#include "core/progress_thread.hpp"

#include "device/helper_thread.hpp"

#include <array>
#include <hwloc.h>

namespace gpuccl {
namespace {

using namespace std::chrono_literals;

struct Pace {
  const char *name;
  /// After the last work, it polls at once for so long.
  std::chrono::microseconds spin_time;
  std::chrono::microseconds nap;
  /// Unless this is zero, it polls at least so often, even with no load.
  std::chrono::microseconds period;
};

/// By role. Nothing tells the proxy when a stream comes to a kernel.
constexpr std::array<Pace, 2> paces{{{"gpuccl-progress", 0ms, 20us, 0ms},
                                     {"gpuccl-proxy", 2ms, 50us, ProgressThread::proxy_period}}};
/// Waking it costs the program microseconds, so it only naps while a next call is likely.
constexpr auto alert_time = 1ms;

thread_local std::optional<ProgressThread::Role> role_of_thread;

} // namespace

std::optional<ProgressThread::Role> ProgressThread::current() { return role_of_thread; }

void ProgressThread::wake(bool urgent) {
  polled_.store(false, std::memory_order_relaxed);
  woken_ = true;
  if (const State state = state_; state == State::asleep || (urgent && state == State::napping)) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) {
      thread_ = std::jthread([this](const std::stop_token &stop) { run(stop); });
    }
    alarm_.notify_one();
  }
}

void ProgressThread::move_to(const std::string &numa_node) {
  if (numa_node_ == numa_node) {
    return;
  }
  numa_node_ = numa_node;
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) {
    return;
  }
  if (hwloc_topology_load(topology) == 0) {
    const hwloc_obj *node =
        numa_node.empty()
            ? nullptr
            : hwloc_get_numanode_obj_by_os_index(topology, std::atoi(numa_node.c_str()));
    const bool has_cores = node != nullptr && hwloc_bitmap_iszero(node->cpuset) == 0;
    hwloc_set_cpubind(topology,
                      has_cores ? node->cpuset : hwloc_topology_get_allowed_cpuset(topology),
                      HWLOC_CPUBIND_THREAD);
  }
  hwloc_topology_destroy(topology);
}

void ProgressThread::run(const std::stop_token &stop) {
  const Pace &pace = paces.at(static_cast<size_t>(role_));
  become_helper_thread(pace.name);
  role_of_thread = role_;
  state_ = State::running;
  Load load = Load::none;
  Clock::time_point last_work;
  while (!stop.stop_requested()) {
    const bool woken = woken_.exchange(false);
    const bool is_due = woken || load != Load::none || pace.period > 0ms;
    const bool polled = is_due && polled_.exchange(false, std::memory_order_relaxed);
    if (is_due) {
      load = polled ? Load::expected : advance_(*this);
    }
    const Clock::time_point now = Clock::now();
    if (woken || polled || load == Load::moving) {
      last_work = now;
    }
    if (load == Load::moving || now - last_work < pace.spin_time) {
      std::this_thread::yield();
    } else if (load == Load::expected || now - last_work < alert_time) {
      pause(stop, State::napping, pace.nap);
    } else {
      pause(stop, State::asleep, pace.period);
    }
  }
}

// Either wake() sees the state, or this sees that it was woken.
void ProgressThread::pause(const std::stop_token &stop, State state, Clock::duration time) {
  const auto is_woken = [&] { return woken_.load(); };
  std::unique_lock lock(mutex_);
  state_ = state;
  if (time > 0ms) {
    alarm_.wait_for(lock, stop, time, is_woken);
  } else {
    alarm_.wait(lock, stop, is_woken);
  }
  state_ = State::running;
}

} // namespace gpuccl
