#include "transport/net/lane_proxy.hpp"

#include "kernels/protocols/signal.hpp"

namespace gpuccl::net {

LaneProxy::LaneProxy(Courier &courier, const Execution &execution, uint64_t epoch,
                     std::shared_ptr<PoolBlock> boxes)
    : courier_(courier), execution_(execution), epoch_(epoch), signals_(*execution.proxy_signals),
      boxes_(std::move(boxes)) {
  streams_.reserve(size_t{2} * execution.lanes);
  requests_.reserve(size_t{8} * execution.lanes);
}

void LaneProxy::add(const Stream &stream) {
  const auto messages = static_cast<uint32_t>(stream.chunks.size() * execution_.slices);
  unfinished_ += messages;
  streams_.push_back({stream, messages, requests_.size()});
  requests_.resize(requests_.size() + std::min(messages, execution_.slots));
}

uint32_t LaneProxy::count_in(const uint64_t &generation, unsigned skipped) const {
  return static_cast<uint32_t>(std::max(acquire(&generation), epoch_ + skipped) - epoch_ - skipped);
}

Span LaneProxy::slot_of(const Served &stream, uint32_t message) const {
  const size_t in_slice = stream.chunks.size();
  return {stream.boxes + slot_offset(execution_, message),
          size_t{stream.chunks[message % in_slice]} * slice_length(execution_, message / in_slice),
          boxes_};
}

bool LaneProxy::advance() {
  bool signalled = false;
  for (Served &stream : streams_) {
    signalled |= stream.outgoing && stream.finished < stream.messages && advance_outgoing(stream);
  }
  for (Served &stream : streams_) {
    signalled |= !stream.outgoing && stream.finished < stream.messages && advance_incoming(stream);
  }
  return signalled;
}

bool LaneProxy::signal_finished(Served &stream, uint32_t limit) {
  const uint32_t before = stream.finished;
  while (stream.finished < limit && is_done(request_of(stream, stream.finished))) {
    ++stream.finished;
    --unfinished_;
  }
  if (stream.finished > before) {
    Signals &signals = signals_.from_proxy[stream.lane];
    stream.outgoing ? release(&signals.credit, epoch_ + 1 + stream.finished)
                    : release(&signals.arrived, epoch_ + stream.finished);
  }
  return stream.finished > before;
}

// The outbox is free once its message has left, so that is the lane's credit.
bool LaneProxy::advance_outgoing(Served &stream) {
  for (const uint32_t filled = count_in(signals_.to_proxy[stream.lane].arrived, 0);
       stream.started < filled; ++stream.started) {
    request_of(stream, stream.started) = courier_.send(stream.rank, stream.receiver, stream.started,
                                                       slot_of(stream, stream.started));
  }
  return signal_finished(stream, stream.started) && stream.messages > execution_.slots;
}

bool LaneProxy::advance_incoming(Served &stream) {
  const uint32_t room = count_in(signals_.to_proxy[stream.lane].credit, 1) + execution_.slots;
  for (; stream.started < std::min(room, stream.messages); ++stream.started) {
    request_of(stream, stream.started) = courier_.receive(
        stream.rank, stream.receiver, stream.started, slot_of(stream, stream.started));
  }
  // A completion says that the NIC has written, and not that the GPU sees it.
  for (; stream.landed < stream.started && is_done(request_of(stream, stream.landed));
       ++stream.landed) {
    if (boxes_->device() != nullptr && !boxes_->device()->facts().orders_nic_writes) {
      request_of(stream, stream.landed) =
          courier_.flush(stream.rank, slot_of(stream, stream.landed));
    }
  }
  return signal_finished(stream, stream.landed);
}

} // namespace gpuccl::net
