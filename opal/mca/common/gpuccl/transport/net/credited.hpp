// For transports that cannot match tags: a receiver gives a credit that names its memory, and only
// then does the message move. So nothing is ever written that has no room.
#pragma once

#include "transport/net/transport.hpp"

#include <map>

namespace gpuccl::net {

class CreditedTransport : public Transport {
public:
  RequestHandle notify(int peer, Bytes head, Bytes body) final;
  RequestHandle send(int peer, uint64_t tag, Span span) final;
  RequestHandle receive(int peer, uint64_t tag, Span span) final;
  void cancel(NetRequest &net_request) override;

protected:
  static constexpr size_t most_devices = 8;

  struct Credit {
    uint64_t tag;
    /// Names the receive to its owner.
    uint32_t id;
    uint32_t keys[most_devices];
    uint64_t address;
  };
  /// A packet's first word. Subclasses may add their own.
  enum Packet : uint64_t { note_packet, credit_packet, first_own_packet };
  static constexpr size_t most_overhead = sizeof(Packet) + most_head_bytes;

  explicit CreditedTransport(Listener &listener) : listener_(listener) {}

  /// Sends the parts as one packet. Short ones to one peer arrive in order.
  virtual RequestHandle post(int peer, std::array<Bytes, 3> parts) = 0;
  /// Adds to the credit what the sender needs.
  virtual void describe(const NetRequest &net_request, Credit &credit) = 0;
  virtual void write(const RequestHandle &net_request, const Credit &credit) = 0;

  /// Returns the end of the copy.
  static char *join(const std::array<Bytes, 3> &parts, char *to);
  /// For each packet that arrives with one of the two kinds above.
  void unpack(int peer, Bytes packet);

  Listener &listener_;
  /// By id: the receives for which a credit is out.
  std::map<uint32_t, RequestHandle> expected_;

private:
  using Match = std::pair<int, uint64_t>;

  std::map<Match, RequestHandle> waiting_;
  std::map<Match, Credit> credits_;
  uint32_t last_id_ = 0;
};

} // namespace gpuccl::net
