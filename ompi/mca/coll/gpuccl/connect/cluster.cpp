#include "connect/cluster.hpp"

#include "connect/message_context.hpp"
#include "core/watchdog.hpp"

namespace gpuccl {

net::RequestHandle Cluster::notify(int other, Envelope envelope, net::Bytes body) {
  envelope.cluster = id;
  envelope.source = rank;
  count(other, sizeof envelope + body.size());
  return way_to(other).notify(world_rank_of(other), net::bytes_of(envelope), body);
}

// A rank that only sends could otherwise run ahead without bound.
bool Cluster::reserve_room(int other, size_t bytes) {
  constexpr size_t kib = 1024;
  constexpr size_t most_messages = 256;
  const size_t room = std::clamp(4096 * kib / members_.size(), 64 * kib, 512 * kib);
  uint32_t &unread = members_[other].unread_bytes;
  const size_t after = unread + std::max(bytes, room / most_messages);
  unread = after <= room ? after : unread;
  return after <= room;
}

void Cluster::count(int other, size_t bytes) {
  members_[other].told = true;
  if (!is_mate(other)) {
    process.network.count(world_rank_of(other), bytes);
  }
}

bool Cluster::agrees(const Envelope &mine, const Envelope &theirs) {
  const bool same = mine.signature == theirs.signature && mine.root == theirs.root;
  if (!same) {
    const Error error = rank < theirs.source
                            ? disagreement(rank, mine.signature, theirs.source, theirs.signature)
                            : disagreement(theirs.source, theirs.signature, rank, mine.signature);
    failure_->set(error);
  }
  return same;
}

// Or has at least come to it: a call in the stock component has no message context at first.
bool Cluster::has_finished(CallId blocking_call) const {
  return static_cast<int32_t>(blocking_calls - blocking_call.round) >= 0 &&
         !contexts_.contains(blocking_call);
}

void Cluster::hear(const Envelope &envelope, net::Bytes body) {
  using Purpose = Envelope::Purpose;
  if (envelope.purpose == Purpose::failure) {
    const Error error(static_cast<gpuccl_error>(envelope.index), {body.begin(), body.end()});
    return failure_->set(error);
  }
  if (const auto found = contexts_.find(envelope.call); found != contexts_.end()) {
    if (agrees(found->second->envelope(), envelope) && !has_failed()) {
      members_[envelope.source].unread_bytes = 0;
      found->second->hear(envelope, body);
    }
  } else if (last_ && last_->call == envelope.call) {
    agrees(*last_, envelope);
  } else if (envelope.purpose <= Purpose::knock && !has_failed()) {
    early_.emplace(envelope.call, std::pair(envelope, std::vector(body.begin(), body.end())));
  }
  if (envelope.purpose != Purpose::question) {
    return;
  }
  if (has_failed()) {
    tell_failure(envelope.source);
  } else if (envelope.call.key == 0 && has_finished(envelope.call)) {
    Envelope answer = envelope;
    answer.purpose = Purpose::answer;
    notify(envelope.source, answer, {});
  }
}

void Cluster::enter(MessageContext &context) {
  const CallId call = context.envelope().call;
  contexts_[call] = &context;
  while (const auto eager = early_.extract(call)) {
    hear(eager.mapped().first, eager.mapped().second);
  }
}

void Cluster::leave(const MessageContext &context) {
  last_ = context.envelope();
  contexts_.erase(last_->call);
}

void Cluster::lose(int other, std::string_view transport_name, const std::string &status) {
  const Error error(gpuccl_remote,
                    name_of_rank(process.host, nullptr, other, world_rank_of(other)) +
                        " is lost (" + std::string(transport_name) + ": " + status + ")");
  members_[other].told = false;
  failure_->set(error);
}

void Cluster::check_transports() {
  const size_t losses = process.network.losses();
  if (losses_seen_ == losses) {
    return;
  }
  const Network::Lock lock(process.network);
  losses_seen_ = losses;
  for (int other = 0; other < ranks(); ++other) {
    const net::Kind kind = way_to(other).kind();
    if (const std::string *status = process.network.loss_of(kind, world_rank_of(other))) {
      lose(other, net::name_of(kind), *status);
    }
  }
}

void Cluster::check_processes() {
  const Network::Lock lock(process.network);
  for (const auto &[other, page] : in_sight) {
    if (way_to(other).kind() == net::Kind::pml && !is_alive(page.process)) {
      lose(other, is_mate(other) ? "shm" : "pml", process_ended);
    }
  }
}

void Cluster::tell_failure(int other) {
  Envelope envelope{};
  envelope.purpose = Envelope::Purpose::failure;
  envelope.index = failure().elsewhere().kind();
  const std::string_view text = failure().what();
  notify(other, envelope, text.substr(0, way_to(other).eager_bytes()));
}

void Cluster::spread_failure() {
  const Network::Lock lock(process.network);
  early_.clear();
  for (int other = 0; !spread_ && other < ranks(); ++other) {
    if (members_[other].told && other != rank) {
      tell_failure(other);
    }
  }
  spread_ = true;
}

} // namespace gpuccl
