#include "engine/agenda.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

constexpr size_t most_offers = 128;
/// The key of a rank that has nothing to offer.
constexpr uint32_t no_key = UINT32_MAX;

} // namespace

void Agenda::add(Call &call) {
  calls_.insert(std::ranges::upper_bound(calls_, call.key, {}, &Call::key), &call);
}

void Agenda::finish(Call &call, Call::Outcome outcome) {
  calls_.erase(std::ranges::lower_bound(calls_, call.key, {}, &Call::key));
  if (const auto posted = std::ranges::find(posted_, &call); posted != posted_.end()) {
    posted_.erase(posted);
  }
  call.finish(outcome);
}

void Agenda::finish_if(Call::Outcome outcome, const std::function<bool(Call &)> &condition) {
  for (Call *call : std::vector(calls_)) {
    if (condition(*call)) {
      finish(*call, outcome);
    }
  }
}

void Agenda::post() {
  posted_.clear();
  size_t bytes = 0;
  for (auto next = std::ranges::lower_bound(calls_, lowest_key_, {}, &Call::key);
       next != calls_.end() && posted_.size() < most_offers; ++next) {
    Call &call = **next;
    // A call that still waits for the program's kernels must not hold up the first.
    if (!posted_.empty() && call.order != posted_.front()->order && !call.ordered()) {
      break;
    }
    if (!call.offer) {
      call.offer.emplace(call.collective, call.description, node_, call.key, call.gpu);
    }
    const size_t more = call.offer->refresh().bytes_after + (posted_.empty() ? 0 : sizeof(Offer));
    if (bytes + more > Board::attachment_capacity) {
      break;
    }
    bytes += more;
    posted_.push_back(&call);
  }

  Offer first{};
  first.key = no_key;
  const bool is_long = bytes > Board::short_attachment_capacity;
  char *to = node_.board->next_attachment(is_long);
  for (const Call *call : posted_) {
    Offer offer = call->offer->offer();
    offer.another_follows = call != posted_.back();
    offer.long_message = is_long;
    if (call == posted_.front()) {
      first = offer;
    } else {
      to = static_cast<char *>(std::memcpy(to, &offer, sizeof offer)) + sizeof offer;
    }
    call->offer->write_after(to);
    to += offer.bytes_after;
  }
  node_.board->post(first);
}

bool Agenda::ordered() const { return std::ranges::all_of(posted_, &Call::ordered); }

void Agenda::Reader::step() {
  ended = !current.offer.another_follows;
  if (!ended) {
    char *next = current.after + current.offer.bytes_after;
    std::memcpy(&current.offer, next, sizeof(Offer));
    current.after = next + sizeof(Offer);
  }
}

bool Agenda::read_up_to(uint32_t key) {
  bool everywhere = true;
  for (Reader &reader : readers_) {
    while (!reader.ended && reader.current.offer.key < key) {
      reader.step();
    }
    everywhere &= reader.current.offer.key == key;
  }
  return everywhere;
}

std::span<Agreed> Agenda::agree() {
  readers_.resize(node_.ranks());
  uint32_t highest_first = 0;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto first = node_.board->ballot<Offer>(rank);
    readers_[rank] = {{first, node_.board->attachment(rank, first.long_message)}, false};
    highest_first = std::max(highest_first, first.key);
  }
  size_t count = 0;
  for (Call *call : posted_) {
    if (read_up_to(call->key)) {
      Agreed &agreed = count++ < agreed_.size() ? agreed_[count - 1] : agreed_.emplace_back();
      agreed.call = call;
      agreed.route.offers.resize(readers_.size());
      for (int rank = 0; rank < node_.ranks(); ++rank) {
        agreed.route.take_offer(rank, readers_[rank].current);
      }
    }
  }
  lowest_key_ = count > 0 || highest_first == no_key ? 0 : highest_first;
  return std::span(agreed_).first(count);
}

} // namespace gpuccl
