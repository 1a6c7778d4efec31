#include "p2p/send.hpp"

#include "core/error.hpp"
#include "p2p/messenger.hpp"
#include "plan/schedule/cost_model.hpp"

namespace gpuccl::p2p {

void Send::begin() {
  outcome.bytes = bytes();
  is_mapped_ = false;
  filled_ = 0;
  deadline_.reset();
  make_offer();
  stage_ = offer_ != nullptr ? Stage::announce : on_device() ? Stage::pack : Stage::post;
  // Otherwise the PML gets it at once.
  if (stage_ == Stage::pack || messenger_.has_queue(posting_)) {
    join_queue();
  }
}

// A buffered send must be in its buffer before the program can detach that.
bool Send::holds_caller() const {
  return queued_ && (posting_.mode == gpuccl_buffered_send || messenger_.has_unwatched_sends);
}

void Send::make_offer() {
  const bool is_pullable =
      gpu_ != nullptr && !placed_.by_pieces && posting_.mode != gpuccl_buffered_send;
  const bool needs_offer = looks_like_token(posting_, bytes());
  const int rank = is_pullable || needs_offer
                       ? messenger_.pml.local_peer(posting_.comm, posting_.peer)
                       : gpuccl_remote_peer;
  link_ = rank != gpuccl_remote_peer ? messenger_.links.to(rank) : nullptr;
  if (link_ == nullptr) {
    return;
  }
  const bool is_pulled = is_pullable && pulling_pays();
  offer_ = is_pulled || needs_offer ? link_->mailbox->take_offer() : nullptr;
  if (offer_ == nullptr) {
    return;
  }
  offer_->bytes = bytes();
  offer_->sender = messenger_.process.host.world_rank;
  offer_->on_device = is_pulled;
  if (is_pulled) {
    messenger_.links.sign(*offer_, *gpu_);
  }
  if (is_mapped_) {
    offer_buffer();
  }
}

bool Send::pulling_pays() {
  const bool takes_turns = !link_->is_self && messenger_.packer().takes_turns() &&
                           link_->mailbox->gpu == gpu_->device().facts().identity;
  if (link_->unreachable || (takes_turns && cost::host_pays(bytes(), 2)) ||
      !messenger_.links.introduce(*link_, *gpu_)) {
    return false;
  }
  is_mapped_ = link_->is_self || export_buffer();
  const bool pays = is_mapped_ || cost::passage_pays(bytes());
  if (takes_turns && pays && !is_mapped_) {
    messenger_.process.note_context_switch();
  }
  return pays;
}

// Only its owner has a datatype's table.
bool Send::may_export() const {
  const Strides *strides = placed_.spot.strides;
  const auto [low, high] = placed_.block.range();
  return messenger_.zero_copy != ZeroCopy::nowhere && gpu_->releases_exports() &&
         (strides == nullptr || strides->table_size == 0) && location_.covers(low, high - low);
}

bool Send::export_buffer() {
  if (!may_export()) {
    return false;
  }
  if (messenger_.zero_copy == ZeroCopy::anywhere_at_once) {
    gpu_->await_unmapping(location_);
  }
  gpu_->with_exports([&](Exports &exports) {
    export_ = exports.acquire_again(location_, Exports::Term::kept);
    if (!export_ && gpu_->device().exportable(location_)) {
      export_ = messenger_.process.export_ordinary(exports, location_, messenger_.zero_copy, false,
                                                   cost::saved_by_mapping_us(bytes(), false));
    }
  });
  return export_.has_value();
}

void Send::offer_buffer() {
  offer_->source = export_ ? Exported{*export_, placed_.spot.address - location_.base}
                           : Exported{0, same_bits<ptrdiff_t>(placed_.spot.address)};
  offer_->is_passage = false;
  offer_->round_bytes = bytes();
  offer_->strides = placed_.spot.strides != nullptr ? *placed_.spot.strides : Strides{};
}

std::optional<Message::Step> Send::step() {
  switch (stage_) {
  case Stage::announce: {
    gpuccl_posting token = with_bytes(&offer_->token, sizeof(Token));
    token.mode = gpuccl_standard_send;
    return post_in_turn(token, Stage::offered);
  }
  case Stage::offered: return attend_offer();
  case Stage::pack:
    if (!stream_passed()) {
      return Step::poll_again;
    }
    take_staging(bytes(), true);
    move(BlockPacker::Way::pack, bytes());
    stage_ = Stage::post;
    return {};
  case Stage::post: return copied() ? post_bytes() : Step::poll_again;
  default: outcome.result = pml_outcome_.result; return Step::done;
  }
}

std::optional<Message::Step> Send::post_in_turn(const gpuccl_posting &posting, Stage next) {
  if (queue_ != nullptr && queue_->front() != this) {
    return Step::poll_again;
  }
  stage_ = next;
  const std::optional<Step> result = post(posting);
  leave_queue();
  return result;
}

void Send::join_queue() {
  queue_ = &messenger_.queue_for(posting_);
  place_in_queue_ = queue_->insert(queue_->end(), this);
  queued_ = true;
  ++messenger_.queued_sends;
}

void Send::leave_queue() {
  if (queue_ != nullptr) {
    std::exchange(queue_, nullptr)->erase(place_in_queue_);
    messenger_.drop_queue_if_empty(posting_);
    queued_ = false;
    --messenger_.queued_sends;
  }
}

std::optional<Message::Step> Send::post_bytes() {
  gpuccl_posting posting = on_device() ? with_bytes(staging_.data, bytes()) : posting_;
  transport_ = staged;
  if (offer_ != nullptr) {
    posting.tag = tag_of(*offer_);
    posting.mode = gpuccl_standard_send;
  }
  return post_in_turn(posting, Stage::sent);
}

// Programs count on a short send to end with no receive, as it does on the host.
bool Send::is_overdue() {
  if (posting_.mode == gpuccl_synchronous_send || bytes() > cost::most_eager_bytes ||
      messenger_.is_starting()) {
    return false;
  }
  deadline_ = deadline_.value_or(messenger_.now() + cost::eager_patience);
  return messenger_.now() > *deadline_;
}

std::optional<Message::Step> Send::attend_offer() {
  const Offer::State state = offer_->state;
  if (state == Offer::State::abandoned) {
    throw Error(gpuccl_remote, "the receive of a message to rank " + std::to_string(posting_.peer) +
                                   " has failed");
  }
  if (state == Offer::State::redirected) {
    link_->unreachable |= offer_->unreachable;
    stage_ = on_device() ? Stage::pack : Stage::post;
    return {};
  }
  if (!offer_->on_device || !stream_passed()) {
    return Step::poll_again;
  }
  if (is_mapped_ && filled_ == 0) {
    offer_->filled.publish(++filled_, 0);
  } else if (!is_mapped_ && (passage_ != nullptr || take_passage(state == Offer::State::claimed))) {
    fill_passage();
  }
  if (filled_ > 0 && offer_->drained.finished(offer_->rounds() - 1, *link_->peer)) {
    transport_ = is_mapped_ ? zero_copy : arena;
    return Step::done;
  }
  if (state == Offer::State::offered && is_overdue() &&
      offer_->change(state, Offer::State::redirected)) {
    return {};
  }
  return Step::poll_again;
}

// Sends that no receive has matched must not use up the room of those that one has, nor one peer's
// that of another's.
bool Send::take_passage(bool claimed) {
  const size_t whole = round_up<size_t>(bytes(), Rounds::depth * vector_bytes);
  const size_t wanted = std::min(whole, cost::most_passage_bytes);
  size_t &account = claimed ? link_->passage_bytes : messenger_.unclaimed_bytes;
  if (account + wanted > cost::most_passage_bytes) {
    return false;
  }
  try {
    passage_ = gpu_->slab().take(std::min(wanted, cost::most_passage_bytes / 16), wanted);
    *(account_ = &account) += passage_->bytes;
    offer_->source = {gpu_->export_segment(*passage_), static_cast<ptrdiff_t>(passage_->offset)};
  } catch (const DeviceError &error) {
    messenger_.process.warn(offer_loss, error.what());
    if (!offer_->change(Offer::State::offered, Offer::State::redirected)) {
      offer_->change(Offer::State::claimed, Offer::State::redirected);
    }
    return false;
  }
  offer_->is_passage = true;
  offer_->round_bytes = passage_->bytes >= bytes() ? bytes() : passage_->bytes / Rounds::depth;
  offer_->strides = {};
  return true;
}

void Send::fill_passage() {
  for (;
       filled_ < offer_->rounds() &&
       (filled_ < Rounds::depth || offer_->drained.finished(filled_ - Rounds::depth, *link_->peer));
       ++filled_) {
    copy_on_device(placed_.spot.after(filled_ * offer_->round_bytes),
                   {passage_->data() + offer_->offset_in_passage(filled_)},
                   offer_->bytes_in(filled_, bytes()));
  }
  copied(); // A kernel that has faulted never reports.
}

void Send::launched(uint64_t ticket) {
  Message::launched(ticket);
  if (stage_ == Stage::offered) {
    offer_->filled.publish(filled_, ticket);
  }
}

void Send::let_go() {
  leave_queue();
  if (const std::optional<ExportSlot> slot = std::exchange(export_, std::nullopt)) {
    gpu_->with_exports([&](Exports &exports) { exports.release(*slot); });
  }
  if (passage_ != nullptr) {
    *account_ -= std::exchange(passage_, nullptr)->bytes;
  }
}

} // namespace gpuccl::p2p
