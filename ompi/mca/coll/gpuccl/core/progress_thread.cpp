#include "core/progress_thread.hpp"

#include "device/helper_thread.hpp"

#include <hwloc.h>

namespace gpuccl {

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Waking it costs the program microseconds, so it stays awake for a next call.
constexpr auto alert_time = 1ms;
constexpr auto nap = 20us;

thread_local bool is_progress_thread = false;

} // namespace

bool ProgressThread::is_this_thread() { return is_progress_thread; }

void ProgressThread::wake(bool urgent) {
  polled_.store(false, std::memory_order_relaxed);
  woken_ = true;
  if (asleep_ || urgent) {
    const std::lock_guard lock(mutex_);
    if (!thread_.joinable()) {
      thread_ = std::jthread([this](const std::stop_token &stop) { run(stop); });
    }
    alarm_.notify_one();
  }
}

void leave_programs_core(const std::string &numa_node) {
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
  become_helper_thread("gpuccl-progress");

  is_progress_thread = true;

  std::optional<bool> placed_by_nic;
  for (;;) {
    std::unique_lock lock(mutex_);
    asleep_ = true;
    if (!alarm_.wait(lock, stop, [&] { return woken_.load(); }) || stop.stop_requested()) {
      return;
    }
    asleep_ = false;
    lock.unlock();
    const bool has_nic = process_.network.listening() && process_.local.device() != nullptr;
    if (std::exchange(placed_by_nic, has_nic) != has_nic) {
      leave_programs_core(has_nic ? process_.near_nics().numa_node : "");
    }
    work(stop);
  }
}

void ProgressThread::work(const std::stop_token &stop) {
  bool busy = false;
  for (Clock::time_point last_busy = Clock::now();
       !stop.stop_requested() && (busy || Clock::now() - last_busy < alert_time);) {
    busy |= woken_.exchange(false);
    last_busy = busy ? Clock::now() : last_busy;
    if (busy && !polled_.exchange(false, std::memory_order_relaxed)) {
      busy = advance_();
      std::this_thread::yield();
    } else {
      std::unique_lock lock(mutex_);
      alarm_.wait_for(lock, stop, nap, [&] { return woken_.load(); });
    }
  }
}

} // namespace gpuccl
