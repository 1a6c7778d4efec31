#include "engine/across/conversation.hpp"

#include "schedule/digest.hpp"

namespace gpuccl {
namespace {

constexpr size_t most_culprits = 64;

void deliver(net::Flight &flight, size_t announced, net::Bytes body) {
  std::copy_n(body.data(), std::min(body.size(), flight.span.bytes), flight.span.data);
  flight.announced = announced;
  flight.done = true;
}

} // namespace

Conversation::Conversation(Cluster &cluster, CallId call, Signature signature, int root)
    : cluster_(cluster) {
  envelope_.call = call;
  envelope_.signature = signature;
  envelope_.root = root;
  flights_.reserve(flights_before_pruning_);
  const auto held = lock();
  cluster.enter(*this);
}

Conversation::~Conversation() {
  const auto held = lock();
  cluster_.leave(*this);
}

void Conversation::next_phase(bool with_notes) {
  ++phase_;
  with_notes_ = with_notes;
}

uint64_t Conversation::tag_for(int source, uint32_t stream, uint32_t index) const {
  planner::Digest digest;
  digest.add(cluster_.id, same_bits<uint64_t>(envelope_.call),
             same_bits<uint64_t>(envelope_.signature), envelope_.root, source,
             stream_in_phase(stream), index);
  return digest.value();
}

net::FlightHandle Conversation::watch(int rank, net::FlightHandle flight) {
  ++activity_;
  if (!net::is_done(flight)) {
    if (flights_.size() >= flights_before_pruning_) {
      quiet();
      flights_before_pruning_ = std::max(flights_before_pruning_, 2 * flights_.size());
    }
    flights_.emplace_back(rank, flight);
  }
  return flight;
}

bool Conversation::quiet() {
  const auto held = lock();
  activity_ += std::erase_if(flights_, [](const auto &entry) { return entry.second->done; });
  return flights_.empty();
}

net::FlightHandle Conversation::send_note(int rank, uint32_t stream, uint32_t index,
                                          size_t announced, net::Bytes body) {
  Envelope envelope = envelope_;
  envelope.stream = stream_in_phase(stream);
  envelope.index = index;
  envelope.announced = announced;
  if (cluster_.reserve_room(rank, body.size())) {
    return watch(rank, cluster_.notify(rank, envelope, body));
  }
  auto flight = std::make_shared<net::Flight>(net::Flight{cluster_.world_rank_of(rank)});
  std::vector<Held> &held = held_[rank];
  held.push_back({envelope, {body.begin(), body.end()}, flight});
  if (held.size() == 1) {
    notify(rank, Envelope::Purpose::knock);
  }
  return watch(rank, flight);
}

void Conversation::notify(int rank, Envelope::Purpose purpose) {
  Envelope envelope = envelope_;
  envelope.purpose = purpose;
  watch(rank, cluster_.notify(rank, envelope, {}));
}

void Conversation::send_held(int rank) {
  for (const Held &note : std::exchange(held_[rank], {})) {
    watch(rank, cluster_.notify(rank, note.envelope, note.body));
    note.flight->done = true;
  }
}

net::FlightHandle Conversation::receive_note(int rank, uint32_t stream, uint32_t index,
                                             net::Span room) {
  auto flight =
      std::make_shared<net::Flight>(net::Flight{cluster_.world_rank_of(rank), 0, std::move(room)});
  const Key key{rank, stream_in_phase(stream), index};
  if (const auto note = unexpected_.extract(key)) {
    deliver(*flight, note.mapped().first, note.mapped().second);
  } else {
    expected_[key] = flight;
  }
  return watch(rank, flight);
}

net::FlightHandle Conversation::send(int rank, uint32_t stream, uint32_t index, net::Span span) {
  const auto held = lock();
  if (goes_as_note(rank, span.bytes)) {
    return send_note(rank, stream, index, span.bytes, {span.data, span.bytes});
  }
  cluster_.count(rank, span.bytes);
  return watch(rank,
               cluster_.way_to(rank).send(cluster_.world_rank_of(rank),
                                          tag_for(cluster_.rank, stream, index), std::move(span)));
}

net::FlightHandle Conversation::receive(int rank, uint32_t stream, uint32_t index, net::Span span) {
  const auto held = lock();
  if (goes_as_note(rank, span.bytes)) {
    return receive_note(rank, stream, index, std::move(span));
  }
  cluster_.count(rank, 0);
  return watch(rank, cluster_.way_to(rank).receive(cluster_.world_rank_of(rank),
                                                   tag_for(rank, stream, index), std::move(span)));
}

net::FlightHandle Conversation::flush(int rank, net::Span span) {
  const auto held = lock();
  return watch(rank, cluster_.way_to(rank).flush(cluster_.world_rank_of(rank), std::move(span)));
}

void Conversation::announce(int rank, uint32_t stream, size_t length, net::Bytes data) {
  const auto held = lock();
  send_note(rank, stream, 0, length, data);
}

net::FlightHandle Conversation::expect(int rank, uint32_t stream, net::Span room) {
  const auto held = lock();
  return receive_note(rank, stream, 0, std::move(room));
}

void Conversation::hear(const Envelope &envelope, net::Bytes body) {
  using Purpose = Envelope::Purpose;
  const Key key{envelope.source, envelope.stream, envelope.index};
  if (envelope.purpose == Purpose::knock) {
    notify(envelope.source, Purpose::welcome);
  } else if (envelope.purpose == Purpose::welcome) {
    send_held(envelope.source);
  } else if (envelope.purpose == Purpose::question) {
    Envelope answer = envelope_;
    answer.purpose = Purpose::answer;
    const std::vector<int> ranks = culprits();
    cluster_.notify(envelope.source, answer,
                    {reinterpret_cast<const char *>(ranks.data()), ranks.size() * sizeof(int)});
  } else if (envelope.purpose == Purpose::answer) {
    if (const auto asked = asked_.find(envelope.source); asked != asked_.end()) {
      std::vector<int> &ranks = asked->second.answer.emplace(body.size() / sizeof(int));
      std::ranges::copy(body, reinterpret_cast<char *>(ranks.data()));
      asked->second.unanswered = 0;
    }
  } else if (const auto expected = expected_.extract(key)) {
    deliver(*expected.mapped(), envelope.announced, body);
  } else {
    unexpected_[key] = {envelope.announced, {body.begin(), body.end()}};
  }
}

void Conversation::ask_around(std::span<const int> others) {
  const auto held = lock();
  quiet();
  std::set<int> awaited(others.begin(), others.end());
  for (const auto &[rank, flight] : flights_) {
    awaited.insert(rank);
  }
  std::erase_if(asked_, [&](const auto &entry) { return !awaited.contains(entry.first); });
  Envelope question = envelope_;
  question.purpose = Envelope::Purpose::question;
  for (const int rank : awaited) {
    Asked &asked = asked_[rank];
    if (++asked.unanswered > 2) {
      asked.answer.reset();
    }
    if (net::is_done(asked.question)) {
      asked.question = cluster_.notify(rank, question, {});
    }
  }
}

std::vector<int> Conversation::culprits() const {
  const auto held = lock();
  std::set<int> ranks;
  for (const auto &[rank, asked] : asked_) {
    for (const int culprit : asked.answer.value_or(std::vector{rank})) {
      // Ranks that wait for each other pass round the names of those that have come meanwhile.
      const auto known = asked_.find(culprit);
      if (culprit != cluster_.rank && (known == asked_.end() || !known->second.answer)) {
        ranks.insert(culprit);
      }
    }
  }
  return {ranks.begin(), std::next(ranks.begin(), std::min(ranks.size(), most_culprits))};
}

void Conversation::abandon() {
  const auto held = lock();
  for (const auto &[key, flight] : std::exchange(expected_, {})) {
    flight->done = true;
  }
  for (const auto &[rank, notes] : std::exchange(held_, {})) {
    for (const Held &note : notes) {
      note.flight->done = true;
    }
  }
  for (const auto &[rank, flight] : flights_) {
    if (!flight->done) {
      cluster_.way_to(rank).cancel(*flight);
    }
  }
}

} // namespace gpuccl
