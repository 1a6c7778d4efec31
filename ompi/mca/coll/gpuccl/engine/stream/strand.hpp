// Calls that share counters and scratch memory, and so must run one after another whatever their
// streams: a communicator's collectives, its sends to one rank, or its receives from one.
#pragma once

#include "device/allocation.hpp"
#include "engine/stream/ticket.hpp"

#include <mutex>
#include <vector>

namespace gpuccl::stream {

/// It only grows, as graphs and queued calls may still use what it gave out.
class Scratch {
public:
  Scratch(Device &device, MemoryKind kind) : device_(device), kind_(kind) {}

  void rewind() { used_ = 0; }
  char *take(size_t bytes);

private:
  Device &device_;
  MemoryKind kind_;
  std::vector<Allocation> blocks_;
  size_t bytes_ = 0;
  size_t used_ = 0;
};

class Strand {
public:
  explicit Strand(Device &device)
      : on_device(device, MemoryKind::plain), on_host(device, MemoryKind::pinned),
        ticket(std::make_shared<Ticket>(device)) {}

  /// Puts the stream behind the last call.
  void follow(Stream stream, StreamState state);
  /// `end` is recorded after a call.
  void note(Stream stream, StreamState state, std::shared_ptr<StreamEvent> end);
  /// Whether its calls outside graphs are done.
  [[nodiscard]] bool at_rest() const { return queued_.end == nullptr || queued_.end->passed(); }

  std::mutex mutex;
  Scratch on_device;
  Scratch on_host;
  const std::shared_ptr<Ticket> ticket;

private:
  struct Last {
    std::shared_ptr<StreamEvent> end;
    Stream stream = nullptr;
    StreamState state;
  };

  Last queued_;
  Last captured_;
};

} // namespace gpuccl::stream
