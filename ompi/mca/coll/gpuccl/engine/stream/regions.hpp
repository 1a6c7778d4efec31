// The memory of gpuccl_alloc_mem, which the ranks on its node map once. Thread-safe.
#pragma once

#include "engine/process.hpp"

#include <functional>
#include <map>

namespace gpuccl::stream {

class Regions {
public:
  explicit Regions(Process &process) : process_(process) {}

  /// Collective. If one rank lacks the memory, all fail. `check` throws to end a wait.
  char *allocate(gpuccl_communicator &communicator, size_t bytes,
                 const std::function<void()> &check);
  void free(char *memory);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  /// Where that process has mapped those bytes, or zero.
  uint64_t shown_to(int process, const char *bytes, size_t length);

private:
  struct Region {
    std::shared_ptr<Device> device;
    Allocation memory;
    size_t bytes;
    std::optional<ExportSlot> slot{};
    /// By process id.
    std::map<int, uint64_t> mappings{};
  };

  void withdraw(const Region &region);

  Process &process_;
  std::mutex mutex_;
  std::map<const char *, Region> regions_;
  std::atomic<size_t> count_ = 0;
};

} // namespace gpuccl::stream
