// Flushes for a transport that cannot read through its NIC. CUDA orders a NIC's writes only before
// work that the CPU submits later. A read by the GPU's copy engine is such work, and on PCIe it
// does not pass the writes.
#pragma once

#include "transport/net/transport.hpp"

#include <list>

namespace gpuccl::net {

class EngineFlushes {
public:
  /// For each block of a device, when it is registered.
  static void prepare(PoolBlock &block);

  RequestHandle start(int peer, Span span);
  void poll();

private:
  /// The block's last flush that is done, and then room for what one reads.
  static uint64_t *words_of(PoolBlock &block);

  std::list<RequestHandle> pending_;
};

} // namespace gpuccl::net
