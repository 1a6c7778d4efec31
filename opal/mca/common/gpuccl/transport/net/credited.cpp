#include "transport/net/credited.hpp"

namespace gpuccl::net {

RequestHandle CreditedTransport::notify(int peer, Bytes head, Bytes body) {
  return post(peer, {bytes_of(note_packet), head, body});
}

RequestHandle CreditedTransport::send(int peer, uint64_t tag, Span span) {
  auto net_request = std::make_shared<NetRequest>(NetRequest{peer, tag, std::move(span)});
  if (const auto credit = credits_.extract({peer, tag})) {
    write(net_request, credit.mapped());
  } else {
    waiting_[{peer, tag}] = net_request;
  }
  return net_request;
}

RequestHandle CreditedTransport::receive(int peer, uint64_t tag, Span span) {
  auto net_request = std::make_shared<NetRequest>(NetRequest{peer, tag, std::move(span)});
  // Verbs has 31 bits for it.
  do {
    last_id_ = (last_id_ + 1) % (uint32_t{1} << 31);
  } while (expected_.contains(last_id_));
  Credit credit{tag, last_id_, {}, 0};
  describe(*net_request, credit);
  expected_[credit.id] = net_request;
  post(peer, {bytes_of(credit_packet), bytes_of(credit)});
  return net_request;
}

void CreditedTransport::cancel(NetRequest &net_request) {
  const auto found = waiting_.find({net_request.peer, net_request.tag});
  if (found != waiting_.end() && found->second.get() == &net_request) {
    net_request.done = true;
    waiting_.erase(found);
  }
}

char *CreditedTransport::join(const std::array<Bytes, 3> &parts, char *to) {
  for (const Bytes part : parts) {
    to = std::copy(part.begin(), part.end(), to);
  }
  return to;
}

void CreditedTransport::unpack(int peer, Bytes packet) {
  const Bytes rest = packet.subspan(sizeof(Packet));
  if (read_as<Packet>(packet) == note_packet) {
    return listener_.hear(rest);
  }
  const auto credit = read_as<Credit>(rest);
  if (const auto waiting = waiting_.extract({peer, credit.tag})) {
    write(waiting.mapped(), credit);
  } else {
    credits_[{peer, credit.tag}] = credit;
  }
}

} // namespace gpuccl::net
