// Memory that messages pass through. Pinning and registering take long, so blocks are used again.
#pragma once

#include "device/allocation.hpp"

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
  /// What that kind of transport has made of this memory.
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
  std::array<std::shared_ptr<void>, 3> registrations_;
};

/// A block is free again once the pool is its only owner. Not thread-safe.
class Pool {
public:
  explicit Pool(std::shared_ptr<Device> device = {}, MemoryKind kind = MemoryKind::pinned,
                size_t most_bytes = size_t{128} << 20)
      : device_(std::move(device)), kind_(kind), most_bytes_(most_bytes) {}

  /// Of at least that size, and aligned to a page.
  std::shared_ptr<PoolBlock> take(size_t bytes);

private:
  void shrink_to(size_t bytes);

  std::shared_ptr<Device> device_;
  MemoryKind kind_;
  size_t most_bytes_;
  /// By the power of two that is their size.
  std::array<std::vector<std::shared_ptr<PoolBlock>>, 64> blocks_;
  size_t kept_bytes_ = 0;
};

} // namespace gpuccl
