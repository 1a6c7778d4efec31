#include "transport/net/credited.hpp"

namespace gpuccl::net {

FlightHandle CreditedTransport::notify(int peer, Bytes head, Bytes body) {
  return post(peer, {bytes_of(note_packet), head, body});
}

FlightHandle CreditedTransport::send(int peer, uint64_t tag, Span span) {
  auto flight = std::make_shared<Flight>(Flight{peer, tag, std::move(span)});
  if (const auto credit = credits_.extract({peer, tag})) {
    write(flight, credit.mapped());
  } else {
    waiting_[{peer, tag}] = flight;
  }
  return flight;
}

FlightHandle CreditedTransport::receive(int peer, uint64_t tag, Span span) {
  auto flight = std::make_shared<Flight>(Flight{peer, tag, std::move(span)});
  // Verbs has 31 bits for it.
  do {
    last_id_ = (last_id_ + 1) % (uint32_t{1} << 31);
  } while (expected_.contains(last_id_));
  Credit credit{tag, last_id_, {}, 0};
  describe(*flight, credit);
  expected_[credit.id] = flight;
  post(peer, {bytes_of(credit_packet), bytes_of(credit)});
  return flight;
}

void CreditedTransport::cancel(Flight &flight) {
  const auto found = waiting_.find({flight.peer, flight.tag});
  if (found != waiting_.end() && found->second.get() == &flight) {
    flight.done = true;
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
