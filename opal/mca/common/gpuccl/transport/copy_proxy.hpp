// Carries lanes' messages to this node's ranks with the copy engine. A lane fills its outbox and
// signals the proxy as it would a peer. The peer's credits come to the lane itself.
#pragma once

#include "device/device.hpp"
#include "kernels/executor/execution.hpp"

#include <span>
#include <vector>

namespace gpuccl {

class CopyProxy {
public:
  CopyProxy(CopyEngine &engine, const Execution &execution, uint64_t epoch)
      : engine_(engine), execution_(execution), epoch_(epoch) {}

  /// `message_chunks` has the chunks in each message that the lane sends in a slice.
  void serve(unsigned lane, Connection to, std::span<const uint32_t> message_chunks) {
    lanes_.push_back({lane, to, message_chunks});
  }

  /// True once peers have all messages.
  bool advance();

private:
  struct Served {
    unsigned lane;
    Connection to;
    std::span<const uint32_t> message_chunks;
    uint32_t copied = 0;
  };

  void copy_new_messages(Served &served);

  CopyEngine &engine_;
  const Execution &execution_;
  uint64_t epoch_;
  std::vector<Served> lanes_;
};

} // namespace gpuccl
