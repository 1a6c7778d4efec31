#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace gpuccl {

/// For memory that Open MPI or a graph may use for as long as the process lives.
inline void keep_for_good(std::shared_ptr<void> memory) {
  static auto *const kept = new std::vector<std::shared_ptr<void>>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  kept->push_back(std::move(memory));
}

} // namespace gpuccl
