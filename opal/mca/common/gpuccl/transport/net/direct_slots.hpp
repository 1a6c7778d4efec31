// The device memory that a NIC sends from and receives into. It is one block, so it is allocated
// and registered once, whatever sizes calls come to need. Thread-safe.
#pragma once

#include "transport/net/transport.hpp"

#include <bitset>
#include <mutex>

namespace gpuccl::net {

class DirectSlots : public std::enable_shared_from_this<DirectSlots> {
public:
  explicit DirectSlots(std::shared_ptr<Device> device)
      : block(std::move(device), MemoryKind::coherent, units * unit_bytes) {}

  /// Empty if there is no room just now. The range is free again once no span has its block.
  Span take(size_t bytes);

  PoolBlock block;

private:
  static constexpr size_t unit_bytes = size_t{512} << 10;
  /// With the slab and the kernels, this keeps a process within 128 MiB.
  static constexpr size_t units = 96;
  using Units = std::bitset<units>;

  std::mutex mutex_;
  Units taken_;
};

} // namespace gpuccl::net
