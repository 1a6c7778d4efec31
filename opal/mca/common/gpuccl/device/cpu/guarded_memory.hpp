// The CPU back end's device memory. The program gets addresses that fault when touched; the bytes
// are in a shared segment that only the back end reaches.
#pragma once

#include "device/device.hpp"
#include "device/shared_segment.hpp"

#include <atomic>
#include <map>
#include <mutex>

namespace gpuccl::cpu {

class GuardedMemory {
public:
  char *allocate(size_t bytes, MemoryKind kind);
  void deallocate(char *guarded);
  /// Host memory that locate() knows.
  char *allocate_pinned(size_t bytes);
  void deallocate_pinned(char *memory);
  [[nodiscard]] size_t bytes_in_use() const { return bytes_in_use_; }

  /// The result lacks its runtime, and has no base if the address is not this memory's.
  [[nodiscard]] Location locate(const void *address) const;
  [[nodiscard]] bool is_plain(char *guarded) const;
  [[nodiscard]] SegmentAddress segment_of(char *guarded) const;
  /// Where the bytes really are. Any other value comes back as it is.
  [[nodiscard]] char *unguard(const char *address) const;

private:
  struct Entry {
    std::unique_ptr<SharedSegment> segment;
    uint64_t id;
    MemoryKind kind;
  };
  using Entries = std::map<char *, Entry, std::less<>>;

  [[nodiscard]] const Entries::value_type *find(const char *address) const;

  mutable std::mutex mutex_;
  Entries entries_;
  std::map<char *, size_t, std::less<>> pinned_;
  std::atomic<size_t> pinned_count_ = 0;

  uint64_t last_id_ = 0;
  std::atomic<size_t> bytes_in_use_ = 0;
};

} // namespace gpuccl::cpu
