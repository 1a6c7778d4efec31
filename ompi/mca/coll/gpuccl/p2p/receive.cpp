#include "p2p/receive.hpp"

#include "core/error.hpp"
#include "p2p/messenger.hpp"
#include "plan/schedule/cost_model.hpp"

#include <cstring>

namespace gpuccl::p2p {

std::optional<Message::Step> Receive::step() {
  switch (stage_) {
  case Stage::post: return post_first();
  case Stage::match: note_match(); return {};
  case Stage::claim: return claim();
  case Stage::pull: return pull();
  case Stage::redirected:
    outcome.result = pml_outcome_.result;
    stage_ = Stage::unpack;
    return {};
  case Stage::unpack: return unpack();
  default: return copied() ? conclude() : Step::poll_again;
  }
}

gpuccl_posting Receive::make_room(size_t bytes, bool wants_pinned) {
  in_place_ = !on_device() && bytes <= this->bytes();
  if (on_device() || (!in_place_ && bytes > sizeof head_)) {
    take_staging(bytes, wants_pinned);
  } else {
    staging_ = {reinterpret_cast<char *>(&head_), sizeof head_, PackedBytes::Memory::pageable};
  }
  return in_place_ ? posting_ : with_bytes(staging_.data, staging_.bytes);
}

std::optional<Message::Step> Receive::post_first() {
  const gpuccl_host &host = messenger_.process.host;
  const std::unique_ptr<UnexpectedMessage> peeked(
      static_cast<UnexpectedMessage *>(posting_.peeked));
  std::optional<UnexpectedMessage> early;
  if (peeked != nullptr) {
    early = *peeked;
  } else if (posting_.matched == nullptr) {
    early = messenger_.unexpected.take(posting_);
  }
  void *const matched = early ? early->matched : posting_.matched;
  const int rank = on_device() && posting_.peer != gpuccl_any_peer
                       ? messenger_.pml.local_peer(posting_.comm, posting_.peer)
                       : gpuccl_remote_peer;
  link_ = rank != gpuccl_remote_peer ? &messenger_.links.with(rank) : nullptr;
  const bool expects_offer = link_ != nullptr && link_->offers && bytes() > cost::most_eager_bytes;
  const size_t room = std::max(bytes(), sizeof(Token));
  const bool is_near =
      link_ != nullptr ? messenger_.links.shares_node(rank) : posting_.peer == gpuccl_any_peer;
  void *const guard = on_device() && is_near ? messenger_.pml.guarded_type() : nullptr;
  gpuccl_posting posting = make_room(
      guard != nullptr ? round_up<size_t>(room, gpuccl_guarded_bytes) : room, !expects_offer);
  if (guard != nullptr) {
    posting.type = guard;
    posting.count /= gpuccl_guarded_bytes;
  }
  stage_ = Stage::match;
  if (early && matched == nullptr) {
    take_read_message(*early);
    return {};
  }
  if (in_place_) {
    host.pack(posting_.data, posting_.count, posting_.type, &saved_, sizeof saved_);
  }
  posting.matched = matched;
  return post(posting);
}

void Receive::take_read_message(const UnexpectedMessage &message) {
  pml_outcome_ = message.outcome;
  head_ = message.content;
  if (!in_place_) {
    std::memmove(staging_.data, &head_, sizeof head_);
  } else if (messenger_.links.offer_of(head_) == nullptr) {
    messenger_.process.host.unpack(posting_.data, posting_.count, posting_.type, &head_,
                                   sizeof head_);
  }
}

// At once, since some programs receive many messages into one buffer.
void Receive::arrived(size_t bytes) {
  const gpuccl_host &host = messenger_.process.host;
  if (stage_ != Stage::match || bytes != sizeof(Token)) {
    return;
  }
  if (!in_place_) {
    std::memmove(&head_, staging_.data, sizeof head_);
    return;
  }
  host.pack(posting_.data, posting_.count, posting_.type, &head_, sizeof head_);
  if (messenger_.links.offer_of(head_) != nullptr) {
    host.unpack(posting_.data, posting_.count, posting_.type, &saved_, sizeof saved_);
  }
}

void Receive::note_match() {
  outcome = pml_outcome_;
  outcome.bytes = outcome.cancelled ? 0 : outcome.bytes;
  offer_ = outcome.bytes == sizeof(Token) && outcome.result == 0 ? messenger_.links.offer_of(head_)
                                                                 : nullptr;
  outcome.bytes = offer_ != nullptr ? offer_->bytes : outcome.bytes;
  if (link_ != nullptr && outcome.bytes > cost::most_eager_bytes) {
    link_->offers = offer_ != nullptr;
  }
  stage_ = offer_ != nullptr ? Stage::claim : Stage::unpack;
}

std::optional<Message::Step> Receive::claim() {
  const bool can_pull = offer_->on_device && gpu_ != nullptr && !placed_.by_pieces;
  if (can_pull && !stream_passed()) {
    return Step::poll_again;
  }
  const bool pulls = can_pull && messenger_.links.can_read(*offer_, *gpu_);
  if (can_pull && !pulls) {
    offer_->unreachable = true;
  }
  offer_->change(Offer::State::offered, pulls ? Offer::State::claimed : Offer::State::redirected);
  link_ = &messenger_.links.with(offer_->sender);
  source_ = nullptr;
  drained_ = 0;
  stage_ = Stage::pull;
  return {};
}

std::optional<Message::Step> Receive::pull() {
  const Offer::State state = offer_->state;
  if (state == Offer::State::abandoned) {
    throw Error(gpuccl_remote, "the send of a message from rank " + std::to_string(outcome.source) +
                                   " has failed");
  }
  if (state == Offer::State::redirected) {
    return redirect();
  }
  const Peer &sender = link_->peer != nullptr ? *link_->peer : gpu_->self();
  while ((drained_ == 0 || drained_ < offer_->rounds()) &&
         offer_->filled.finished(drained_, sender)) {
    try {
      source_ =
          source_ != nullptr ? source_ : messenger_.links.reach(*offer_, offer_->source, *gpu_);
    } catch (const DeviceError &error) {
      messenger_.process.warn(offer_loss, error.what());
      offer_->change(state, Offer::State::redirected);
      return {};
    }
    const Spot from{source_ + offer_->offset_in_passage(drained_),
                    offer_->strides.run_bytes > 0 ? &offer_->strides : nullptr};
    copy_on_device(from, placed_.spot.after(drained_ * offer_->round_bytes),
                   offer_->bytes_in(drained_, std::min(bytes(), outcome.bytes)));
    ++drained_;
  }
  if (!copied() || drained_ == 0 || drained_ < offer_->rounds()) {
    return Step::poll_again;
  }
  transport_ = offer_->is_passage ? arena : zero_copy;
  return conclude();
}

void Receive::launched(uint64_t ticket) {
  Message::launched(ticket);
  if (stage_ == Stage::pull) {
    offer_->drained.publish(drained_, ticket);
  }
}

std::optional<Message::Step> Receive::redirect() {
  // With room for all of it, as Open MPI may write beyond a buffer that is too short.
  gpuccl_posting posting = make_room(outcome.bytes, true);
  posting.peer = outcome.source;
  posting.tag = tag_of(*offer_);
  posting.matched = nullptr;
  stage_ = Stage::redirected;
  return post(posting);
}

std::optional<Message::Step> Receive::unpack() {
  // After an error of its own, the PML may have written nothing.
  const size_t arrived = outcome.result == 0 ? std::min(bytes(), outcome.bytes) : 0;
  if (arrived > 0 && on_device()) {
    if (!stream_passed()) {
      return Step::poll_again;
    }
    move(BlockPacker::Way::unpack, arrived);
  } else if (arrived > 0 && !in_place_) {
    messenger_.process.host.unpack(posting_.data, posting_.count, posting_.type, staging_.data,
                                   arrived);
  }
  stage_ = Stage::copying;
  return {};
}

Message::Step Receive::conclude() {
  if (outcome.result == 0 && outcome.bytes > bytes()) {
    outcome.result = messenger_.process.host.error_code(gpuccl_truncated);
  }
  return Step::done;
}

void Receive::cancel() {
  if (stage_ == Stage::match && awaits_pml()) {
    messenger_.pml.cancel(pml_request_);
  }
}

} // namespace gpuccl::p2p
