#include "engine/across/pml_transport.hpp"

#include "engine/messages.hpp"

namespace gpuccl {

PmlTransport::PmlTransport(const gpuccl_host &host, net::Listener &listener, CardReader read_card)
    : CreditedTransport(listener), host_(host), read_card_(std::move(read_card)) {
  while (slots_.size() < open_receives) {
    listen(packets_.take(most_body_bytes + most_overhead));
  }
}

PmlTransport::~PmlTransport() {
  for (const Slot &slot : slots_) {
    host_.cancel_request(slot.request);
  }
  for (const Pending &pending : pending_) {
    host_.cancel_request(pending.request);
  }
}

bool PmlTransport::enrol(PoolBlock & /*block*/, std::string &why) {
  why = "the pml transport carries only host memory";
  return false;
}

void PmlTransport::listen(std::shared_ptr<PoolBlock> block) {
  const gpuccl_message message{block->data(),   block->bytes(),    nullptr,
                               gpuccl_any_peer, gpuccl_packet_tag, false};
  void *request = nullptr;
  check_message(host_.receive(nullptr, &message, &request));
  slots_.push_back({std::move(block), request});
}

void PmlTransport::start(const net::FlightHandle &flight, int tag, bool sends) {
  const gpuccl_message message{
      flight->span.data, flight->span.bytes, nullptr, flight->peer, tag, false};
  Pending pending{flight, nullptr};
  if (const int result =
          (sends ? host_.send : host_.receive)(nullptr, &message, &pending.request)) {
    listener_.lose(kind(), flight->peer, "Open MPI error " + std::to_string(result));
  } else if (!has_finished(pending)) {
    pending_.push_back(pending);
  }
}

bool PmlTransport::has_finished(const Pending &pending) {
  gpuccl_status status{};
  if (!host_.request_finished(pending.request, &status)) {
    return false;
  }
  host_.free_request(pending.request);
  pending.flight->done = status.result == 0;
  if (status.result != 0) {
    listener_.lose(kind(), pending.flight->peer, "Open MPI error " + std::to_string(status.result));
  }
  return true;
}

net::FlightHandle PmlTransport::post(int peer, std::array<net::Bytes, 3> parts) {
  const size_t bytes = parts[0].size() + parts[1].size() + parts[2].size();
  // Most packets leave at once, and so the next one can have their flight and block.
  if (spare_ == nullptr || spare_->span.block->bytes() < bytes) {
    spare_ =
        std::make_shared<net::Flight>(net::Flight{peer, 0, {nullptr, 0, packets_.take(bytes)}});
    spare_->span.data = spare_->span.block->data();
  }
  spare_->peer = peer;
  spare_->span.bytes = bytes;
  spare_->done = false;
  join(parts, spare_->span.data);
  start(spare_, gpuccl_packet_tag, true);
  return spare_->done ? nullptr : std::move(spare_);
}

void PmlTransport::send_card(net::Kind kind, int peer, net::Bytes card) {
  post(peer, {net::bytes_of(card_packet), net::bytes_of(kind), card});
}

void PmlTransport::write(const net::FlightHandle &flight, const Credit &credit) {
  post(flight->peer, {net::bytes_of(coming_packet), net::bytes_of(credit.id)});
  start(flight, gpuccl_bulk_tag, true);
}

// A credit cannot be taken back, so its message gets other room than the program's buffer.
void PmlTransport::cancel(net::Flight &flight) {
  CreditedTransport::cancel(flight);
  for (const auto &[id, expected] : expected_) {
    if (expected.get() == &flight) {
      if (flight.span.block == nullptr) {
        flight.span.block = packets_.take(flight.span.bytes);
        flight.span.data = flight.span.block->data();
      }
      flight.done = true;
    }
  }
}

void PmlTransport::read(int peer, net::Bytes packet) {
  const auto what = net::read_as<Packet>(packet);
  const net::Bytes rest = packet.subspan(sizeof what);
  if (what == coming_packet) {
    start(expected_.extract(net::read_as<uint32_t>(rest)).mapped(), gpuccl_bulk_tag, false);
  } else if (what == card_packet) {
    read_card_(net::read_as<net::Kind>(rest), peer, rest.subspan(sizeof(net::Kind)));
  } else {
    unpack(peer, packet);
  }
}

void PmlTransport::poll() {
  // Only now, so that an answer to the last packet did not have to wait for it.
  for (; !emptied_.empty(); emptied_.pop_back()) {
    listen(std::move(emptied_.back()));
  }
  // From the back, so that a short packet is not seen before an earlier one that came with it. A
  // long one may wait for its sender, and must not hold up the others.
  gpuccl_status status{};
  bool any = false;
  std::for_each(slots_.rbegin(), slots_.rend(), [&](Slot &slot) {
    any |= slot.full = host_.request_finished(slot.request, &status);
  });
  for (size_t index = 0; any && index < slots_.size();) {
    if (!slots_[index].full) {
      ++index;
      continue;
    }
    Slot slot = std::move(slots_[index]);
    slots_.erase(slots_.begin() + static_cast<ptrdiff_t>(index));
    host_.request_finished(slot.request, &status);
    host_.free_request(slot.request);
    const char *const packet = emptied_.emplace_back(std::move(slot.block))->data();
    check_message(status.result);
    read(status.source, {packet, status.bytes});
  }
  pending_.remove_if([&](const Pending &pending) { return has_finished(pending); });
}

} // namespace gpuccl
