// The memory of gpuccl_alloc_mem and gpuccl_register, which the ranks on its node map once.
// Thread-safe.
#pragma once

#include "core/process.hpp"

#include <functional>
#include <map>

namespace gpuccl::stream {

class Regions {
public:
  struct Wanted {
    /// Otherwise the memory is the program's.
    bool allocates = false;
    char *memory = nullptr;
    size_t bytes = 0;
  };

  explicit Regions(Process &process) : process_(process) {}

  /// Collective. If one rank has no such memory, all fail. `check` throws to end a wait.
  char *add(gpuccl_communicator &communicator, const Wanted &wanted,
            const std::function<void()> &check);
  /// Not collective. The processes that are connected to this one map it as soon as they can.
  void offer(char *memory, size_t bytes);
  /// Undoes one of those two at that address. After add(), it waits for the GPU.
  void remove(char *memory, bool allocated);

  [[nodiscard]] bool empty() const { return count_ == 0; }
  /// Where that process has mapped those bytes, or zero.
  uint64_t mapped_to(ProcessId process, const char *bytes, size_t length);

private:
  struct Region {
    char *memory = nullptr;
    size_t bytes = 0;
    /// Null for memory that is not on this process's GPU.
    std::shared_ptr<Device> device{};
    Location location{};
    std::optional<Allocation> allocation{};
    std::optional<ExportSlot> slot{};
    /// By process: where its first byte is.
    std::map<ProcessId, uint64_t> mappings{};
    /// Peers put their mappings in the table of exports instead.
    bool offered = false;
  };

  Region allocate(size_t bytes);
  Region adopt(const Wanted &wanted);
  [[nodiscard]] Gpu *gpu_of(const Region &region) const;
  void export_region(Region &region);
  void withdraw(const Region &region);
  uint64_t mapping_of(const Region &region, ProcessId process);

  Process &process_;
  std::mutex mutex_;
  std::multimap<const char *, Region> regions_;
  std::atomic<size_t> count_ = 0;
};

} // namespace gpuccl::stream
