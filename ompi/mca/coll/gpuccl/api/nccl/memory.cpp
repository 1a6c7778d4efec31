// Allocation and registration. Neither involves other ranks. A handle is the memory's address.
#include "api/gpuccl.h"
#include "api/nccl/communicator.hpp"

namespace gpuccl::nccl {
namespace {

/// Apart from the engine's, as programs allocate before MPI starts and free after it ends.
struct Allocator {
  std::mutex mutex;
  std::shared_ptr<Device> device;
  std::map<void *, std::shared_ptr<Device>> owners;
};

Allocator &allocator() {
  static Allocator &only = *new Allocator;
  return only;
}

void add(ncclComm &comm, void *memory, size_t bytes, void **handle) {
  require(handle != nullptr, "the pointer is null");
  *handle = nullptr;
  const auto in_use = comm.use();
  if (memory != nullptr && bytes > 0) {
    check(mca_coll_gpuccl_offer(memory, bytes, comm.mpi));
    const std::lock_guard lock(comm.mutex);
    comm.registered.insert(*handle = memory);
  }
}

void remove(ncclComm &comm, void *handle) {
  const std::lock_guard lock(comm.mutex);
  if (const auto known = comm.registered.find(handle); known != comm.registered.end()) {
    comm.registered.erase(known);
    check(gpuccl_deregister(handle));
  } else {
    // Finalizing has removed them all.
    require(handle == nullptr || comm.closed, "that is no registration of this communicator");
  }
}

} // namespace
} // namespace gpuccl::nccl

using namespace gpuccl;
using namespace gpuccl::nccl;

ncclResult_t ncclMemAlloc(void **memory, size_t bytes) {
  return guarded(__func__, [&] {
    require(memory != nullptr, "the pointer is null");
    require(bytes <= PTRDIFF_MAX, "the size is negative");
    *memory = nullptr;
    if (bytes == 0) {
      return;
    }
    const Location gpu = current_gpu();
    auto &[mutex, device, owners] = allocator();
    const std::lock_guard lock(mutex);
    if (device == nullptr || !device->alive() || !device->holds(gpu)) {
      device = gpu.runtime->open(gpu.ordinal, gpu.context);
    }
    // Peers map whole pages.
    *memory = device->allocate(round_up(bytes, device_page_bytes), MemoryKind::plain);
    owners[*memory] = device;
  });
}

ncclResult_t ncclMemFree(void *memory) {
  return memory == nullptr ? ncclSuccess : guarded(__func__, [&] {
    std::unique_lock lock(allocator().mutex);
    const auto owner = allocator().owners.extract(memory);
    lock.unlock();
    require(!owner.empty(), "that is no address from ncclMemAlloc");
    owner.mapped()->deallocate(static_cast<char *>(memory), MemoryKind::plain);
  });
}

ncclResult_t ncclCommRegister(ncclComm_t comm, void *memory, size_t bytes, void **handle) {
  return guarded(__func__, [&] { add(ncclComm::of(comm), memory, bytes, handle); });
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle) {
  return guarded(__func__, [&] { remove(ncclComm::of(comm), handle); });
}

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *memory, size_t bytes, void **window,
                                    int /*flags*/) {
  return guarded(__func__, [&] { add(ncclComm::of(comm), memory, bytes, window); });
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, void *window) {
  return guarded(__func__, [&] { remove(ncclComm::of(comm), window); });
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, void *window, void **memory) {
  return guarded(__func__, [&] {
    const std::lock_guard lock(ncclComm::of(comm).mutex);
    require(memory != nullptr, "the pointer is null");
    require(comm->registered.contains(window), "that is no window of this communicator");
    *memory = window;
  });
}
