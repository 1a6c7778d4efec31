#include "engine/progress_thread.hpp"

#include "device/helper_thread.hpp"

#include <hwloc.h>

namespace gpuccl {

void ProgressThread::wake() {
  const std::lock_guard lock(mutex_);
  work_.notify_one();
}

// It starts out bound as the program is, often to the one core on which that computes.
void ProgressThread::move_near_nic() {
  const std::string near = process_.near_nics().numa_node;
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) {
    return;
  }
  if (hwloc_topology_load(topology) == 0) {
    const hwloc_obj *node =
        near.empty() ? nullptr
                     : hwloc_get_numanode_obj_by_os_index(topology, std::atoi(near.c_str()));
    const bool has_cores = node != nullptr && hwloc_bitmap_iszero(node->cpuset) == 0;
    hwloc_set_cpubind(topology,
                      has_cores ? node->cpuset : hwloc_topology_get_allowed_cpuset(topology),
                      HWLOC_CPUBIND_THREAD);
  }
  hwloc_topology_destroy(topology);
}

void ProgressThread::run(const std::stop_token &stop) {
  become_helper_thread("gpuccl-progress");

  std::optional<bool> placed_with_gpu;
  for (;;) {
    if (std::unique_lock lock(mutex_); !work_.wait(lock, stop, [&] { return pending_ > 0; })) {
      return;
    }
    const std::shared_ptr<Device> device = process_.station.device();
    if (std::exchange(placed_with_gpu, device != nullptr) != (device != nullptr)) {
      move_near_nic();
    }
    while (pending_ > 0 && !stop.stop_requested()) {
      process_.host.progress();
      std::this_thread::yield();
    }
    if (stop.stop_requested()) {
      return;
    }
  }
}

} // namespace gpuccl
