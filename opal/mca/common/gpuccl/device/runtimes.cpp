#include "device/runtimes.hpp"

#include "device/cpu/cpu_runtime.hpp"

#include <algorithm>
#include <ctime>
#include <dlfcn.h>
#include <filesystem>
#include <link.h>
#include <pthread.h>
#include <span>
#include <sys/auxv.h>
#include <sys/uio.h>
#include <unistd.h>
#include <utility>

namespace gpuccl {
namespace {

uint64_t libraries_ever_loaded() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *out) {
        *static_cast<uint64_t *>(out) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

bool is_loaded(std::string_view library) {
  return dl_iterate_phdr(
             [](dl_phdr_info *info, size_t, void *wanted) {
               const std::string_view path = info->dlpi_name;
               const auto file = path.substr(path.rfind('/') + 1);
               return static_cast<int>(file.starts_with(*static_cast<std::string_view *>(wanted)));
             },
             &library) != 0;
}

bool host_can_read(const void *address) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{const_cast<void *>(address), 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

std::span<const char> find_stack() {
  void *start = nullptr;
  size_t bytes = 0;
  if (pthread_attr_t attributes; pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
  }
  return {static_cast<const char *>(start), bytes};
}

} // namespace

std::string library_directory() {
  Dl_info info{};
  dladdr(reinterpret_cast<void *>(&libraries_ever_loaded), &info);
  return std::filesystem::path(info.dli_fname).parent_path();
}

void *load_plugin(const std::string &name, const char *symbol) {
  const std::string path = library_directory() + "/gpuccl_" + name + ".so";
  if (!std::filesystem::exists(path)) {
    throw DeviceError("gpuccl was built without its " + name + " back end");
  }
  void *plugin = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void *entry = plugin != nullptr ? dlsym(plugin, symbol) : nullptr;
  if (entry == nullptr) {
    throw DeviceError("the " + name + " back end does not load: " + dlerror());
  }
  return entry;
}

Runtime &load_runtime(Backend backend) {
  if (backend == Backend::cpu) {
    return cpu::runtime();
  }
  return *reinterpret_cast<RuntimeEntry *>(
      load_plugin(std::string(name_of(backend)), "gpuccl_runtime"))();
}

Runtime &best_runtime() {
  for (const Backend backend : {Backend::cuda, Backend::hip}) {
    try {
      if (Runtime &runtime = load_runtime(backend); runtime.device_count() > 0) {
        return runtime;
      }
    } catch (const DeviceError &) {
      continue; // This machine has nothing of that vendor's.
    }
  }
  return cpu::runtime();
}

bool is_ordinary_memory(const char *low, const char *high) {
  static const auto *const program = same_bits<const char *>(getauxval(AT_PHDR));
  if (low >= program && high <= sbrk(0)) {
    return true;
  }
  // The first thread's stack is said to reach as far as it might grow, so only what is in use
  // counts.
  const auto *const frame = static_cast<const char *>(__builtin_frame_address(0));
  if (low < frame) {
    return false;
  }
  thread_local const std::span<const char> stack = find_stack();
  return frame >= stack.data() && high <= stack.data() + stack.size();
}

bool Runtimes::refresh(uint64_t seen) {
  const uint64_t libraries = libraries_ever_loaded();
  if (libraries != seen) {
    load_back_ends(libraries);
  }
  return libraries != seen;
}

bool Runtimes::refresh_for_memory(uint64_t seen) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const int64_t now = time.tv_sec * 1000000000 + time.tv_nsec;
  if (last_look_.load(std::memory_order_acquire) != now) {
    refresh(seen);
    last_look_.store(now, std::memory_order_release);
  }
  return this->seen() != seen;
}

void Runtimes::load_back_ends(uint64_t libraries) {
  const std::lock_guard lock(mutex_);
  for (Vendor &vendor : vendors_) {
    if (!vendor.seen && is_loaded(vendor.library)) {
      try {
        vendor.runtime = &load_runtime(vendor.backend);
      } catch (const DeviceError &error) {
        vendor.failure = error.what();
        vendor.failed = true;
      }
      vendor.seen = true;
    }
  }
  libraries_seen_.store(libraries, std::memory_order_release);
}

unsigned Runtimes::find_in_use() {
  refresh_for_memory(seen());
  unsigned in_use = cpu::has_memory() ? bit_of(Backend::cpu) : 0;
  for (const Vendor &vendor : vendors_) {
    in_use |= vendor.seen ? bit_of(vendor.backend) : 0;
  }
  return in_use;
}

Location Runtimes::locate(const void *address) const {
  for (const Vendor &vendor : vendors_) {
    if (Runtime *runtime = vendor.runtime.load(std::memory_order_acquire)) {
      if (const Location location = runtime->locate(address); location.runtime != nullptr) {
        return location;
      }
    } else if (vendor.failed && cpu::runtime().locate(address).runtime == nullptr &&
               !host_can_read(address)) {
      throw DeviceError("a buffer is not in host memory, and " + vendor.failure);
    }
  }
  return cpu::runtime().locate(address);
}

Location Runtimes::current(Stream stream) {
  refresh(seen());
  for (const Vendor &vendor : vendors_) {
    if (Runtime *runtime = vendor.runtime; runtime != nullptr && runtime->device_count() > 0) {
      return runtime->current(stream);
    }
  }
  return cpu::runtime().current(stream);
}

// Memory that seems to be the host's may belong to a runtime that was loaded just now.
Location Locator::ask_runtimes(const char *address) {
  const uint64_t seen = runtimes_.seen();
  const Location found = runtimes_.locate(address);
  if (found.runtime != nullptr || std::exchange(refreshed_, true) ||
      !runtimes_.refresh_for_memory(seen)) {
    return found;
  }
  return runtimes_.locate(address);
}

} // namespace gpuccl
