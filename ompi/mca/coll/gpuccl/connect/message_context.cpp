#include "connect/message_context.hpp"

#include "plan/schedule/digest.hpp"

namespace gpuccl {
namespace {

constexpr size_t most_culprits = 64;

void deliver(net::NetRequest &net_request, size_t announced, net::Bytes body) {
  std::copy_n(body.data(), std::min(body.size(), net_request.span.bytes), net_request.span.data);
  net_request.announced = announced;
  net_request.done = true;
}

} // namespace

MessageContext::MessageContext(Cluster &cluster, CallId call, Signature signature, int root)
    : cluster_(cluster) {
  envelope_.call = call;
  envelope_.signature = signature;
  envelope_.root = root;
  requests_.reserve(requests_before_pruning_);
  const auto held = lock();
  cluster.enter(*this);
}

MessageContext::~MessageContext() {
  const auto held = lock();
  cluster_.leave(*this);
}

void MessageContext::next_phase(bool allows_eager) {
  ++phase_;
  allows_eager_ = allows_eager;
}

uint64_t MessageContext::tag_for(int source, uint32_t stream, uint32_t index) const {
  planner::Digest digest;
  digest.add(cluster_.id, same_bits<uint64_t>(envelope_.call),
             same_bits<uint64_t>(envelope_.signature), envelope_.root, source,
             stream_in_phase(stream), index);
  return digest.value();
}

net::RequestHandle MessageContext::watch(int rank, net::RequestHandle net_request) {
  ++activity_;
  if (!net::is_done(net_request)) {
    if (requests_.size() >= requests_before_pruning_) {
      quiet();
      requests_before_pruning_ = std::max(requests_before_pruning_, 2 * requests_.size());
    }
    requests_.emplace_back(rank, net_request);
  }
  return net_request;
}

bool MessageContext::quiet() {
  const auto held = lock();
  activity_ += std::erase_if(requests_, [](const auto &entry) { return entry.second->done; });
  return requests_.empty();
}

net::RequestHandle MessageContext::send_eager(int rank, uint32_t stream, uint32_t index,
                                              size_t announced, net::Bytes body) {
  Envelope envelope = envelope_;
  envelope.stream = stream_in_phase(stream);
  envelope.index = index;
  envelope.announced = announced;
  if (cluster_.reserve_room(rank, body.size())) {
    return watch(rank, cluster_.notify(rank, envelope, body));
  }
  auto net_request =
      std::make_shared<net::NetRequest>(net::NetRequest{cluster_.world_rank_of(rank)});
  std::vector<Held> &held = held_[rank];
  held.push_back({envelope, {body.begin(), body.end()}, net_request});
  if (held.size() == 1) {
    notify(rank, Envelope::Purpose::knock);
  }
  return watch(rank, net_request);
}

void MessageContext::notify(int rank, Envelope::Purpose purpose) {
  Envelope envelope = envelope_;
  envelope.purpose = purpose;
  watch(rank, cluster_.notify(rank, envelope, {}));
}

void MessageContext::send_held(int rank) {
  for (const Held &eager : std::exchange(held_[rank], {})) {
    watch(rank, cluster_.notify(rank, eager.envelope, eager.body));
    eager.net_request->done = true;
  }
}

net::RequestHandle MessageContext::receive_eager(int rank, uint32_t stream, uint32_t index,
                                                 net::Span room) {
  auto net_request = std::make_shared<net::NetRequest>(
      net::NetRequest{cluster_.world_rank_of(rank), 0, std::move(room)});
  const Key key{rank, stream_in_phase(stream), index};
  if (const auto eager = unexpected_.extract(key)) {
    deliver(*net_request, eager.mapped().first, eager.mapped().second);
  } else {
    expected_[key] = net_request;
  }
  return watch(rank, net_request);
}

net::RequestHandle MessageContext::send(int rank, uint32_t stream, uint32_t index, net::Span span) {
  const auto held = lock();
  if (is_eager(rank, span.bytes)) {
    return send_eager(rank, stream, index, span.bytes, {span.data, span.bytes});
  }
  cluster_.count(rank, span.bytes);
  return watch(rank,
               cluster_.way_to(rank).send(cluster_.world_rank_of(rank),
                                          tag_for(cluster_.rank, stream, index), std::move(span)));
}

net::RequestHandle MessageContext::receive(int rank, uint32_t stream, uint32_t index,
                                           net::Span span) {
  const auto held = lock();
  if (is_eager(rank, span.bytes)) {
    return receive_eager(rank, stream, index, std::move(span));
  }
  cluster_.count(rank, 0);
  return watch(rank, cluster_.way_to(rank).receive(cluster_.world_rank_of(rank),
                                                   tag_for(rank, stream, index), std::move(span)));
}

net::RequestHandle MessageContext::flush(int rank, net::Span span) {
  const auto held = lock();
  return watch(rank, cluster_.way_to(rank).flush(cluster_.world_rank_of(rank), std::move(span)));
}

void MessageContext::announce(int rank, uint32_t stream, size_t length, net::Bytes data) {
  const auto held = lock();
  send_eager(rank, stream, 0, length, data);
}

net::RequestHandle MessageContext::expect(int rank, uint32_t stream, net::Span room) {
  const auto held = lock();
  return receive_eager(rank, stream, 0, std::move(room));
}

void MessageContext::hear(const Envelope &envelope, net::Bytes body) {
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

void MessageContext::ask_around(std::span<const int> others) {
  const auto held = lock();
  quiet();
  std::set<int> awaited(others.begin(), others.end());
  for (const auto &[rank, net_request] : requests_) {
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

std::vector<int> MessageContext::culprits() const {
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

void MessageContext::abandon() {
  const auto held = lock();
  for (const auto &[key, net_request] : std::exchange(expected_, {})) {
    net_request->done = true;
  }
  for (const auto &[rank, messages] : std::exchange(held_, {})) {
    for (const Held &eager : messages) {
      eager.net_request->done = true;
    }
  }
  for (const auto &[rank, net_request] : requests_) {
    if (!net_request->done) {
      cluster_.way_to(rank).cancel(*net_request);
    }
  }
}

} // namespace gpuccl
