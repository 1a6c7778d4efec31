// Open MPI's own point-to-point on MPI_COMM_WORLD, under two tags that nothing else uses. It also
// joins the ranks of a node, and carries the other transports' endpoint addresses.
#pragma once

#include "core/bridge.h"
#include "transport/net/credited.hpp"
#include "transport/net/engine_flushes.hpp"

#include <deque>
#include <functional>
#include <list>

namespace gpuccl {

class PmlTransport final : public net::CreditedTransport {
public:
  using AddressReader = std::function<void(net::Kind, int peer, net::Bytes endpoint_address)>;

  PmlTransport(const gpuccl_host &host, net::Listener &listener, AddressReader read_address);
  PmlTransport(const PmlTransport &) = delete;
  PmlTransport &operator=(const PmlTransport &) = delete;
  ~PmlTransport() override;

  [[nodiscard]] net::Kind kind() const override { return net::Kind::pml; }
  [[nodiscard]] size_t eager_bytes() const override { return most_body_bytes; }
  [[nodiscard]] bool uses_rdma() const override { return host_.pml_is_direct; }
  /// Open MPI may copy device memory, and allocate for that.
  [[nodiscard]] bool suits_streams(const DeviceFacts & /*facts*/) const override { return false; }
  bool register_memory(PoolBlock &block, std::string &why) override;
  net::RequestHandle flush(int peer, net::Span span) override {
    return flushes_.start(peer, std::move(span));
  }
  void cancel(net::NetRequest &net_request) override;
  void meet(int /*peer*/, net::Bytes /*endpoint_address*/) override {}
  void poll() override;

  void send_address(net::Kind kind, int peer, net::Bytes endpoint_address);

private:
  static constexpr size_t most_body_bytes = size_t{64} << 10;
  static constexpr size_t open_receives = 8;
  /// The next message under the bulk tag is the one with that id.
  static constexpr auto coming_packet = first_own_packet;
  static constexpr auto address_packet = static_cast<Packet>(first_own_packet + 1);

  struct Pending {
    net::RequestHandle net_request;
    void *request;
  };
  struct Slot {
    std::shared_ptr<PoolBlock> block;
    void *request = nullptr;
    bool full = false;
  };

  net::RequestHandle post(int peer, std::array<net::Bytes, 3> parts) override;
  void describe(const net::NetRequest & /*request*/, Credit & /*credit*/) override {}
  void write(const net::RequestHandle &net_request, const Credit &credit) override;

  void start(const net::RequestHandle &net_request, int tag, bool sends);
  bool has_finished(const Pending &pending);
  void listen(std::shared_ptr<PoolBlock> block);
  void read(int peer, net::Bytes packet);

  const gpuccl_host &host_;
  AddressReader read_address_;
  Pool packets_;
  net::RequestHandle spare_;
  std::vector<std::shared_ptr<PoolBlock>> emptied_;
  /// In the order in which they match.
  std::vector<Slot> slots_;
  std::list<Pending> pending_;
  net::EngineFlushes flushes_;
};

} // namespace gpuccl
