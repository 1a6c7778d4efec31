// Memory that messages pass through. Pinning and registering take long, so blocks are used again.
#pragma once

#include "device/allocation.hpp"

#include <mutex>
#include <optional>
#include <vector>

namespace gpuccl {

class PoolBlock {
public:
  /// Plain host memory without a device.
  PoolBlock(std::shared_ptr<Device> device, MemoryKind kind, size_t bytes);

  [[nodiscard]] char *data() const { return allocation_ ? allocation_->get() : host_.get(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  /// Null unless it is a device's own memory.
  [[nodiscard]] Device *device() const { return on_device_ ? device_.get() : nullptr; }
  [[nodiscard]] bool pinned() const { return allocation_ && !on_device_; }
  /// What that kind of transport, or its flushes, have made of this memory.
  template <class Kind> std::shared_ptr<void> &registration(Kind kind) {
    return registrations_.at(static_cast<size_t>(kind));
  }

private:
  std::shared_ptr<Device> device_;
  std::optional<Allocation> allocation_;
  std::unique_ptr<char, void (*)(void *)> host_{nullptr, std::free};
  size_t bytes_;
  bool on_device_;
  /// Last, to be undone first.
  std::array<std::shared_ptr<void>, 4> registrations_;
};

/// A block is free again once the pool is its only owner. Thread-safe.
class Pool {
public:
  explicit Pool(std::shared_ptr<Device> device = {}, MemoryKind kind = MemoryKind::pinned,
                size_t most_bytes = size_t{128} << 20)
      : device_(std::move(device)), kind_(kind), most_bytes_(most_bytes) {}

  /// Of at least that size, and aligned to a page.
  std::shared_ptr<PoolBlock> take(size_t bytes);
  /// The same, but null if the pool would have to free memory for it, now or later. On a device,
  /// that waits for all the process's kernels.
  std::shared_ptr<PoolBlock> take_kept(size_t bytes);

private:
  /// Blocks whose size is one power of two.
  struct SizeClass {
    std::vector<std::shared_ptr<PoolBlock>> blocks;
    /// Where the last search ended. Blocks come back in about the order in which they left.
    size_t next = 0;
  };

  std::shared_ptr<PoolBlock> find_free(size_t size);
  std::shared_ptr<PoolBlock> add(size_t size, size_t most_bytes);
  void shrink_to(size_t bytes, size_t wanted);

  std::shared_ptr<Device> device_;
  MemoryKind kind_;
  size_t most_bytes_;
  std::mutex mutex_;
  std::array<SizeClass, 64> classes_;
  size_t kept_bytes_ = 0;
  /// Asked for since the last search for blocks to free.
  size_t unsearched_bytes_ = 0;
};

} // namespace gpuccl
