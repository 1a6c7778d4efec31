// Ranges for rocprof. Its library is in the process only while it traces markers.
#pragma once

#include <cstdint>
#include <dlfcn.h>

namespace gpuccl::roctx {

inline uint64_t begin_range(const char *name) {
  static auto *const start =
      reinterpret_cast<uint64_t (*)(const char *)>(dlsym(RTLD_DEFAULT, "roctxRangeStartA"));
  return start != nullptr ? start(name) : 0;
}

inline void end_range(uint64_t range) {
  static auto *const stop =
      reinterpret_cast<void (*)(uint64_t)>(dlsym(RTLD_DEFAULT, "roctxRangeStop"));
  if (stop != nullptr) {
    stop(range);
  }
}

} // namespace gpuccl::roctx
