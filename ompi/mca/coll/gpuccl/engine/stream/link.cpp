#include "engine/stream/link.hpp"

#include "engine/stream/copier.hpp"
#include "schedule/cost_model.hpp"

#include <numeric>

namespace gpuccl::stream {
namespace {

/// At an inbox's end, one for each member.
using Proofs = std::array<uint64_t, max_ranks>;

} // namespace

Link::Link(Sentry &sentry, Device &device, int peer)
    : sentry_(sentry), device_(device), peer_(peer),
      messages_(sentry.process.host, sentry.communicator,
                peer == everyone ? gpuccl_crew_tag : gpuccl_pair_tag) {
  gpuccl_communicator &communicator = sentry.communicator;
  const bool may_meet = peer != everyone || (communicator.size <= static_cast<int>(max_ranks) &&
                                             sentry.process.host.on_one_node(&communicator));
  if (communicator.remote_size > 0 || !may_meet) {
    stage_ = Stage::settled;
  } else if (peer == everyone) {
    ranks_.resize(communicator.size);
    std::iota(ranks_.begin(), ranks_.end(), 0);
  } else {
    ranks_ = {std::min(peer, communicator.rank), std::max(peer, communicator.rank)};
    ranks_.resize(peer == communicator.rank ? 1 : 2);
  }
  me_ = std::ranges::find(ranks_, communicator.rank) - ranks_.begin();
  cards_.resize(ranks_.size());
}

bool Link::connect() {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  while (lock && !settled() && messages_.finished()) {
    const Stage next = step();
    if (next == Stage::settled) {
      stream_.reset();
    } else {
      exchange();
    }
    stage_ = next;
  }
  return settled();
}

std::vector<int> Link::awaited() {
  const std::lock_guard lock(mutex_);
  return messages_.awaited();
}

void Link::undo() {
  const std::lock_guard lock(mutex_);
  messages_.abandon();
  inbox_.reset();
  counters_.reset();
}

Link::Stage Link::step() {
  const Stage stage = stage_;
  if (stage == Stage::apart) {
    introduce();
    return Stage::introductions;
  }
  if (stage == Stage::introductions) {
    threads_ = all(&Card::threads);
    if (!can_meet()) {
      return Stage::settled;
    }
    shape();
  }
  if (stage == Stage::introductions || !all(&Card::working)) {
    if (!cause_.empty()) {
      sentry_.process.warn("Calls on streams will be slower, without " +
                               transport_names(transport_),
                           std::exchange(cause_, {}));
    }
    inbox_.reset();
    transport_ = stage == Stage::introductions ? unsigned{arena}
                 : transport_ == arena         ? unsigned{shm}
                                               : 0;
    if (transport_ == 0) {
      return Stage::settled;
    }
    attempt([&] { offer(); });
    return Stage::offers;
  }
  if (stage == Stage::verdicts) {
    shows_ = transport_ == arena && all(&Card::zero_copy);
    return Stage::settled;
  }
  attempt([&] { stage == Stage::offers ? write_to_peers() : inspect(); });
  return stage == Stage::offers ? Stage::writes : Stage::verdicts;
}

void Link::introduce() {
  const gpuccl_host &host = sentry_.process.host;
  const DeviceFacts &facts = device_.facts();
  const Settings settings = Settings::read();
  const Layout &layout = settings.layout;
  mine_.host = host_id();
  mine_.node = layout.nodes > 0 ? layout.gpu_of(host.world_rank, host.world_size) / layout.gpus : 0;
  mine_.gpu = facts.identity;
  mine_.page = sentry_.address();
  mine_.wanted_lanes = settings.channels;
  mine_.multiprocessors = facts.multiprocessors;
  mine_.crowd = divide_up(host.local_size, device_.runtime().device_count());
  mine_.backend = device_.runtime().backend();
  mine_.time_sliced = facts.time_sliced;
  mine_.zero_copy = settings.zero_copy != ZeroCopy::nowhere;
  mine_.threads = host.threads;
}

bool Link::can_meet() const {
  return std::ranges::all_of(cards_, [&](const Card &card) {
    return card.host == mine_.host && card.node == mine_.node && card.backend == mine_.backend;
  });
}

void Link::shape() {
  unsigned lanes = max_lanes;
  bool takes_turns = false;
  for (const Card &card : cards_) {
    const auto here = static_cast<unsigned>(std::ranges::count(cards_, card.gpu, &Card::gpu));
    const unsigned sharers = here > 1 && !card.time_sliced ? std::max(here, card.crowd) : 1;
    lanes =
        std::min(lanes, cost::most_stream_lanes(card.multiprocessors / sharers, card.wanted_lanes));
    takes_turns |= here > 1 && card.time_sliced;
  }
  crew_.lanes = lanes;
  crew_.rank = me_;
  crew_.ranks = ranks_.size();
  cost::shape_crew(crew_, takes_turns);
}

size_t Link::inbox_bytes() const {
  return peer_ == everyone ? crew_.area_at(crew_.ranks, 0, 0)
                           : std::min<size_t>(crew_.lanes, Mailbox::most_parts) * sizeof(Mailbox);
}

void Link::offer() {
  for (size_t member = 0; member < ranks_.size(); ++member) {
    if (member != me_) {
      sentry_.follow(ranks_[member], cards_[member].page);
    }
  }
  stream_ = device_.streams().make_stream();
  if (!counters_) {
    counters_.emplace(device_, sizeof(Counters));
  }
  inbox_.emplace(sentry_.process.station, device_, stream_.get(), inbox_bytes() + sizeof(Proofs),
                 transport_ == arena);
  mine_.inbox = inbox_->address();
  crew_.counters = reinterpret_cast<Counters *>(counters_->get());
  crew_.inbox = inbox_->data();
}

void Link::write_to_peers() {
  Counters counters{};
  std::ranges::fill(counters.lanes,
                    Counters::Lane{first_generation, first_generation, first_generation, 0});
  inboxes_.clear();
  for (size_t member = 0; member < ranks_.size(); ++member) {
    inboxes_.push_back(member == me_ ? inbox_->data() : inbox_->map(cards_[member].inbox));
  }
  Streams &streams = device_.streams();
  streams.copy(stream_.get(), &counters, counters_->get(), sizeof counters);
  Copier copier(streams, stream_.get());
  const bool dropped = transport_ == arena && fault_strikes(Fault::peer_write);
  for (char *inbox : dropped ? std::span<char *>() : inboxes_) {
    copier.copy(counters_->get(), inbox + inbox_bytes() + me_ * sizeof(uint64_t), sizeof(uint64_t));
  }
  copier.flush();
  streams.wait(stream_.get());
}

void Link::inspect() {
  Proofs proofs{};
  device_.streams().copy(stream_.get(), inbox_->data() + inbox_bytes(), proofs.data(),
                         sizeof proofs);
  device_.streams().wait(stream_.get());
  for (size_t member = 0; member < ranks_.size(); ++member) {
    if (proofs[member] != first_generation) {
      throw DeviceError("the writes of rank " + std::to_string(ranks_[member]) +
                        " do not arrive (an IOMMU or ACS can cause this)");
    }
  }
}

template <class Step> void Link::attempt(Step step) {
  try {
    step();
    mine_.working = true;
  } catch (const DeviceError &error) {
    mine_.working = false;
    cause_ = error.what();
  }
}

void Link::exchange() {
  cards_[me_] = mine_;
  for (size_t member = 0; member < ranks_.size(); ++member) {
    if (member != me_) {
      messages_.receive(ranks_[member], &cards_[member], sizeof(Card));
      messages_.send(ranks_[member], &cards_[me_], sizeof(Card));
    }
  }
}

bool Link::all(bool Card::*flag) const { return std::ranges::all_of(cards_, flag); }

void Link::require_threads() const {
  if (!threads_) {
    throw Error(gpuccl_bad_parameter,
                std::string(transport_ != 0
                                ? "with a user-defined operation"
                                : "across nodes, or where GPUs cannot reach each other") +
                    ", a call on a stream needs a thread on each rank: start MPI with "
                    "MPI_THREAD_MULTIPLE, or set coll_gpuccl_progress_thread=1");
  }
}

char *Link::outbox(int rank) const { return inboxes_[rank] + crew_.area_at(me_, rank, 0); }

Chute Link::chute(bool sends) const {
  Chute chute{};
  chute.counters = crew_.counters;
  chute.own = reinterpret_cast<Mailbox *>(crew_.inbox);
  chute.far = reinterpret_cast<Mailbox *>(inboxes_[ranks_.size() - 1 - me_]);
  chute.peer = peer_;
  chute.parts = inbox_bytes() / sizeof(Mailbox);
  chute.sends = sends;
  return chute;
}

} // namespace gpuccl::stream
