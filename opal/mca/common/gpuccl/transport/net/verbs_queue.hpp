// An RC queue pair that takes any number of requests, and gives them to the NIC as it has room.
#pragma once

#include "transport/net/verbs_port.hpp"

#include <deque>

namespace gpuccl::net {

class VerbsQueue {
public:
  struct Request {
    ibv_wr_opcode opcode;
    ibv_sge local;
    uint64_t remote_address;
    uint32_t remote_key;
    uint32_t immediate = 0;
    /// Goes when the request has completed.
    std::shared_ptr<void> token{};
  };

  /// Completions carry this object's address, so it must stay where it is.
  VerbsQueue(Port &port, uint8_t place, int peer)
      : port(port), place(place), peer(peer), pair_(port.make_queue()) {}

  [[nodiscard]] QueueAddress address() const { return port.address_of(*pair_, place); }
  void connect(const QueueAddress &address);
  /// A write with an immediate uses up one receive, which needs no memory.
  void add_receive();
  void add(Request request);
  /// The oldest request has completed. Returns its token.
  std::shared_ptr<void> complete();
  [[nodiscard]] bool busy() const { return !requests_.empty(); }

  Port &port;
  const uint8_t place;
  const int peer;
  /// The place of the port at the other end.
  uint8_t peer_place = 0;

private:
  void post_waiting();

  std::deque<Request> requests_;
  size_t posted_ = 0;
  /// Last, so that the NIC lets go of the requests' memory before they do.
  QueuePair pair_;
};

} // namespace gpuccl::net
