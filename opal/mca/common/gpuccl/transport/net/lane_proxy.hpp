// Carries the messages of the lanes whose peers the executor cannot reach. It takes what they leave
// in their outboxes, and stands in for their peers' signals.
#pragma once

#include "kernels/executor/execution.hpp"
#include "transport/net/transport.hpp"

namespace gpuccl::net {

/// Carries one call's messages. Those of one stream between two ranks are numbered from 0.
class Courier {
public:
  virtual ~Courier() = default;
  virtual RequestHandle send(int rank, uint32_t stream, uint32_t index, Span span) = 0;
  virtual RequestHandle receive(int rank, uint32_t stream, uint32_t index, Span span) = 0;
  virtual RequestHandle flush(int rank, Span span) = 0;
};

class LaneProxy {
public:
  struct Message {
    int rank;
    uint32_t stream;
    uint32_t index;
    uint32_t bytes;
  };
  /// One direction of a lane.
  struct Stream {
    unsigned lane;
    bool outgoing;
    int rank;
    /// The lane that receives, which names the stream.
    unsigned receiver;
    /// The chunks of each message in a slice.
    std::span<const uint32_t> chunks;
    /// In place of the last three, for a lane whose peer changes.
    std::span<const Message> listed;
  };

  /// `boxes` is the block that has the slots of all streams.
  LaneProxy(Courier &courier, const Execution &execution, uint64_t epoch,
            std::shared_ptr<PoolBlock> boxes);

  void add(const Stream &stream);

  /// Returns whether the lanes have been given any signal.
  bool advance();
  /// Whether all messages have left and arrived.
  [[nodiscard]] bool finished() const { return unfinished_ == 0; }

private:
  struct Served : Stream {
    uint32_t messages;
    /// Its requests begin there, one for each slot.
    size_t first_request;
    uint32_t started = 0;
    /// Arrived, but not yet sure to be visible.
    uint32_t landed = 0;
    uint32_t finished = 0;
  };

  [[nodiscard]] uint32_t count_in(const uint64_t &generation, unsigned skipped) const;
  [[nodiscard]] Message describe(const Served &stream, uint32_t message) const;
  [[nodiscard]] Span slot_of(const Served &stream, uint32_t message) const;
  void start(Served &stream);
  [[nodiscard]] RequestHandle &request_of(const Served &stream, uint32_t message) {
    return requests_[stream.first_request + message % execution_.slots];
  }
  bool advance_outgoing(Served &stream);
  bool advance_incoming(Served &stream);
  bool signal_finished(Served &stream, uint32_t limit);

  Courier &courier_;
  const Execution &execution_;
  uint64_t epoch_;
  ProxySignals &signals_;
  std::shared_ptr<PoolBlock> boxes_;
  std::vector<Served> streams_;
  std::vector<RequestHandle> requests_;
  size_t unfinished_ = 0;
};

} // namespace gpuccl::net
