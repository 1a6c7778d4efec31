#include "contrib/harness/memory.hpp"

#include "contrib/harness/controls.hpp"
#include "device/cpu/cpu_streams.hpp"
#include "device/runtimes.hpp"

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <utility>

namespace harness {
namespace {

std::mutex device_mutex;
// Never destroyed, since the runtime may be gone by then.
gpuccl::Device *opened = nullptr;
gpuccl::StreamTools *gpu_tools = nullptr;

gpuccl::Runtime &chosen_runtime() {
  using gpuccl::Backend;
  const auto wanted = Controls::get("device");
  for (const Backend backend : {Backend::cpu, Backend::cuda, Backend::hip}) {
    if (wanted == name_of(backend)) {
      return gpuccl::load_runtime(backend);
    }
  }
  return gpuccl::best_runtime();
}

} // namespace

gpuccl::Device &device() {
  const std::lock_guard lock(device_mutex);
  if (opened == nullptr) {
    gpuccl::Runtime &runtime = chosen_runtime();
    const int count = runtime.device_count();
    if (count == 0) {
      throw std::runtime_error("the " + std::string(name_of(runtime.backend())) +
                               " back end finds no GPU");
    }
    const char *local_rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    local_rank = local_rank != nullptr ? local_rank : std::getenv("SLURM_LOCALID");
    const int ordinal = local_rank != nullptr ? std::stoi(local_rank) % count : 0;
    if (ordinal > 0) {
      runtime.make_current(ordinal);
    }
    opened = runtime.open(ordinal, nullptr).release();
  }
  return *opened;
}

gpuccl::StreamTools &streams() {
  gpuccl::Device &on = device();
  const gpuccl::Backend backend = on.runtime().backend();
  const std::lock_guard lock(device_mutex);
  if (gpu_tools == nullptr && backend != gpuccl::Backend::cpu) {
    gpu_tools = reinterpret_cast<gpuccl::StreamToolsEntry *>(
        gpuccl::load_plugin(std::string(name_of(backend)), "gpuccl_stream_tools"))(on);
  }
  return gpu_tools != nullptr ? *gpu_tools : gpuccl::cpu::stream_tools();
}

void forget_device() {
  const std::lock_guard lock(device_mutex);
  delete std::exchange(gpu_tools, nullptr);
  delete std::exchange(opened, nullptr);
}

Region Region::allocate(Memory memory, size_t bytes) {
  using gpuccl::MemoryKind;
  if (memory == Memory::host) {
    return {{new char[bytes], std::default_delete<char[]>()}, bytes, false};
  }
  const MemoryKind kind = memory == Memory::pool      ? MemoryKind::pool
                          : memory == Memory::managed ? MemoryKind::managed
                          : memory == Memory::pinned  ? MemoryKind::pinned
                                                      : MemoryKind::plain;
  return {
      {device().allocate(bytes, kind), [kind](char *start) { device().deallocate(start, kind); }},
      bytes,
      memory != Memory::pinned};
}

void Region::copy(const char *from, char *to) const {
  if (on_device) {
    gpuccl::Runtime &runtime = device().runtime();
    runtime.copy(runtime.locate(start.get()), {from, to, bytes});
  } else {
    std::memcpy(to, from, bytes);
  }
}

} // namespace harness
