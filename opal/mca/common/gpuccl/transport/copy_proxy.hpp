// Carries lanes' messages with the copy engine, so that no kernel writes to a peer. A lane fills
// its outbox and signals its stand-in as it would a peer. That is all a kernel knows of a proxy.
#pragma once

#include "device/device.hpp"

#include <span>
#include <vector>

namespace gpuccl {

class CopyProxy {
public:
  /// A lane of a peer.
  struct End {
    /// In its window, as the host reaches it.
    Signals *signals = nullptr;
    uint64_t epoch = 0;
  };
  struct Route {
    unsigned lane;
    /// The chunks in each message that the lane sends in a slice.
    std::span<const uint32_t> message_chunks;
    /// That it gives in all.
    uint32_t credits;
    End from{};
    End to{};
    /// As the device reaches it.
    char *inbox = nullptr;
  };

  /// `room` is the execution's proxy room, as the host reaches it.
  CopyProxy(CopyEngine &engine, const Execution &execution, const Mailroom &room)
      : engine_(engine), execution_(execution), room_(room) {}

  void serve(const Route &route) { lanes_.push_back({route}); }
  /// True once peers have all messages and credits.
  bool advance();

private:
  struct Served {
    Route route;
    uint32_t copied = 0;
    uint32_t published = 0;
    uint32_t credited = 0;
  };

  [[nodiscard]] uint32_t count_in(const uint64_t &generation) const;
  void copy_new_messages(Served &lane);
  void pass_on(const uint64_t &generation, uint32_t &passed, const End &end,
               uint64_t Signals::*signal) const;

  CopyEngine &engine_;
  const Execution &execution_;
  const Mailroom &room_;
  std::vector<Served> lanes_;
};

} // namespace gpuccl
