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
  const auto messages =
      static_cast<uint32_t>(stream.chunks.size() * execution_.slices + stream.listed.size());
  unfinished_ += messages;
  streams_.push_back({stream, messages, requests_.size()});
  requests_.resize(requests_.size() + std::min(messages, execution_.slots));
}

uint32_t LaneProxy::count_in(const uint64_t &generation, unsigned skipped) const {
  return static_cast<uint32_t>(std::max(acquire(&generation), epoch_ + skipped) - epoch_ - skipped);
}

LaneProxy::Message LaneProxy::describe(const Served &stream, uint32_t message) const {
  if (!stream.listed.empty()) {
    return stream.listed[message];
  }
  const size_t in_slice = stream.chunks.size();
  return {stream.rank, stream.receiver, message,
          stream.chunks[message % in_slice] * slice_length(execution_, message / in_slice)};
}

Span LaneProxy::slot_of(const Served &stream, uint32_t message) const {
  char *const boxes = stream.outgoing ? execution_.outboxes : execution_.proxy_inboxes;
  return {proxy_slot(execution_, boxes, stream.lane, message), describe(stream, message).bytes,
          boxes_};
}

void LaneProxy::start(Served &stream) {
  const Message message = describe(stream, stream.started);
  request_of(stream, stream.started) =
      (courier_.*(stream.outgoing ? &Courier::send : &Courier::receive))(
          message.rank, message.stream, message.index, slot_of(stream, stream.started));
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
    start(stream);
  }
  return signal_finished(stream, stream.started) && stream.messages > execution_.slots;
}

bool LaneProxy::advance_incoming(Served &stream) {
  const uint32_t room = count_in(signals_.to_proxy[stream.lane].credit, 1) + execution_.slots;
  for (; stream.started < std::min(room, stream.messages); ++stream.started) {
    start(stream);
  }
  // A completion says that the NIC has written, and not that the GPU sees it.
  for (; stream.landed < stream.started && is_done(request_of(stream, stream.landed));
       ++stream.landed) {
    if (boxes_->device() != nullptr && !boxes_->device()->facts().orders_nic_writes) {
      request_of(stream, stream.landed) =
          courier_.flush(describe(stream, stream.landed).rank, slot_of(stream, stream.landed));
    }
  }
  return signal_finished(stream, stream.landed);
}

} // namespace gpuccl::net
