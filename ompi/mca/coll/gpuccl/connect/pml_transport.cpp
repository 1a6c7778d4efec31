#include "connect/pml_transport.hpp"

#include "connect/messages.hpp"

namespace gpuccl {

PmlTransport::PmlTransport(const gpuccl_host &host, net::Listener &listener,
                           AddressReader read_address)
    : CreditedTransport(listener), host_(host), read_address_(std::move(read_address)) {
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

bool PmlTransport::register_memory(PoolBlock &block, std::string &why) {
  const Runtime &runtime = block.device()->runtime();
  if (!(runtime.backend() == Backend::cuda
            ? host_.takes_cuda_memory
            : runtime.backend() == Backend::hip && host_.takes_rocm_memory)) {
    why = "this Open MPI does not take " + std::string(name_of(runtime.backend())) + " memory";
    return false;
  }

  net::EngineFlushes::prepare(block);
  return true;
}

void PmlTransport::listen(std::shared_ptr<PoolBlock> block) {
  const gpuccl_message message{block->data(),   block->bytes(),    nullptr,
                               gpuccl_any_peer, gpuccl_packet_tag, false};
  void *request = nullptr;
  check_message(host_.receive(nullptr, &message, &request));
  slots_.push_back({std::move(block), request});
}

void PmlTransport::start(const net::RequestHandle &net_request, int tag, bool sends) {
  const gpuccl_message message{
      net_request->span.data, net_request->span.bytes, nullptr, net_request->peer, tag, false};
  std::optional<BesideCaptures> beside;
  if (net_request->span.device() != nullptr) {
    beside.emplace(net_request->span.device()->runtime());
  }
  Pending pending{net_request, nullptr};
  if (const int result =
          (sends ? host_.send : host_.receive)(nullptr, &message, &pending.request)) {
    listener_.lose(kind(), net_request->peer, "Open MPI error " + std::to_string(result));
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
  pending.net_request->done = status.result == 0;
  if (status.result != 0) {
    listener_.lose(kind(), pending.net_request->peer,
                   "Open MPI error " + std::to_string(status.result));
  }
  return true;
}

net::RequestHandle PmlTransport::post(int peer, std::array<net::Bytes, 3> parts) {
  const size_t bytes = parts[0].size() + parts[1].size() + parts[2].size();
  // Most packets leave at once, and so the next one can have their request and block.
  if (spare_ == nullptr || spare_->span.block->bytes() < bytes) {
    spare_ = std::make_shared<net::NetRequest>(
        net::NetRequest{peer, 0, {nullptr, 0, packets_.take(bytes)}});
    spare_->span.data = spare_->span.block->data();
  }
  spare_->peer = peer;
  spare_->span.bytes = bytes;
  spare_->done = false;
  join(parts, spare_->span.data);
  start(spare_, gpuccl_packet_tag, true);
  return spare_->done ? nullptr : std::move(spare_);
}

void PmlTransport::send_address(net::Kind kind, int peer, net::Bytes endpoint_address) {
  post(peer, {net::bytes_of(address_packet), net::bytes_of(kind), endpoint_address});
}

void PmlTransport::write(const net::RequestHandle &net_request, const Credit &credit) {
  post(net_request->peer, {net::bytes_of(coming_packet), net::bytes_of(credit.id)});
  start(net_request, gpuccl_bulk_tag, true);
}

// A credit cannot be taken back, so its message gets other room than the program's buffer.
void PmlTransport::cancel(net::NetRequest &net_request) {
  CreditedTransport::cancel(net_request);
  for (const auto &[id, expected] : expected_) {
    if (expected.get() == &net_request) {
      if (net_request.span.block == nullptr) {
        net_request.span.block = packets_.take(net_request.span.bytes);
        net_request.span.data = net_request.span.block->data();
      }
      net_request.done = true;
    }
  }
}

void PmlTransport::read(int peer, net::Bytes packet) {
  const auto what = net::read_as<Packet>(packet);
  const net::Bytes rest = packet.subspan(sizeof what);
  if (what == coming_packet) {
    start(expected_.extract(net::read_as<uint32_t>(rest)).mapped(), gpuccl_bulk_tag, false);
  } else if (what == address_packet) {
    read_address_(net::read_as<net::Kind>(rest), peer, rest.subspan(sizeof(net::Kind)));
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
  flushes_.poll();
}

} // namespace gpuccl
