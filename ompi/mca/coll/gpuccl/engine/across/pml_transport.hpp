// Open MPI's own point-to-point on MPI_COMM_WORLD, under two tags that nothing else uses. It also
// joins the ranks of a node, and carries the other transports' cards.
#pragma once

#include "engine/bridge.h"
#include "transport/net/credited.hpp"

#include <deque>
#include <functional>
#include <list>

namespace gpuccl {

class PmlTransport final : public net::CreditedTransport {
public:
  using CardReader = std::function<void(net::Kind, int peer, net::Bytes card)>;

  PmlTransport(const gpuccl_host &host, net::Listener &listener, CardReader read_card);
  PmlTransport(const PmlTransport &) = delete;
  PmlTransport &operator=(const PmlTransport &) = delete;
  ~PmlTransport() override;

  [[nodiscard]] net::Kind kind() const override { return net::Kind::pml; }
  [[nodiscard]] size_t note_bytes() const override { return most_body_bytes; }
  bool enrol(PoolBlock &block, std::string &why) override;
  net::FlightHandle flush(int /*peer*/, net::Span /*span*/) override { return nullptr; }
  void cancel(net::Flight &flight) override;
  void meet(int /*peer*/, net::Bytes /*card*/) override {}
  void poll() override;

  void send_card(net::Kind kind, int peer, net::Bytes card);

private:
  static constexpr size_t most_body_bytes = size_t{64} << 10;
  static constexpr size_t open_receives = 8;
  /// The next message under the bulk tag is the one with that id.
  static constexpr auto coming_packet = first_own_packet;
  static constexpr auto card_packet = static_cast<Packet>(first_own_packet + 1);

  struct Pending {
    net::FlightHandle flight;
    void *request;
  };
  struct Slot {
    std::shared_ptr<PoolBlock> block;
    void *request = nullptr;
    bool full = false;
  };

  net::FlightHandle post(int peer, std::array<net::Bytes, 3> parts) override;
  void describe(const net::Flight & /*flight*/, Credit & /*credit*/) override {}
  void write(const net::FlightHandle &flight, const Credit &credit) override;

  void start(const net::FlightHandle &flight, int tag, bool sends);
  bool has_finished(const Pending &pending);
  void listen(std::shared_ptr<PoolBlock> block);
  void read(int peer, net::Bytes packet);

  const gpuccl_host &host_;
  CardReader read_card_;
  Pool packets_;
  net::FlightHandle spare_;
  std::vector<std::shared_ptr<PoolBlock>> emptied_;
  /// In the order in which they match.
  std::vector<Slot> slots_;
  std::list<Pending> pending_;
};

} // namespace gpuccl
