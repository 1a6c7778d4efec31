#include "connect/agenda.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

constexpr size_t most_offers = 128;
/// The key of a rank that has nothing to offer.
constexpr uint32_t no_key = UINT32_MAX;

} // namespace

void Agenda::add(Call &call) {
  const bool last = calls_.empty() || calls_.back()->key < call.key;
  calls_.insert(last ? calls_.end() : std::ranges::upper_bound(calls_, call.key, {}, &Call::key),
                &call);
}

void Agenda::finish(Call &call, Call::Outcome outcome) {
  calls_.erase(
      std::find(std::ranges::lower_bound(calls_, call.key, {}, &Call::key), calls_.end(), &call));
  // A batch ends from its last call on, so this seldom has far to look or anything to move.
  if (const auto found = std::find(posted_.rbegin(), posted_.rend(), &call);
      found != posted_.rend()) {
    posted_.erase(std::next(found).base());
  }
  call.finish(outcome);
}

void Agenda::finish_if(Call::Outcome outcome, const std::function<bool(Call &)> &condition) {
  for (Call *call : std::deque(calls_)) {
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
    if (!call.offer) {
      call.offer.emplace(call.collective, call.description, node_, call.key, call.gpu);
    }
    const size_t more =
        call.offer->refresh().bytes_after + (posted_.empty() ? 0 : sizeof(CallDescriptor));
    if (bytes + more > ControlSegment::attachment_capacity) {
      break;
    }
    bytes += more;
    posted_.push_back(&call);
  }

  CallDescriptor first{};
  first.key = no_key;
  const bool is_long = bytes > ControlSegment::short_attachment_capacity;
  char *const rest = node_.control->next_attachment(is_long);
  char *to = rest;
  for (const Call *call : posted_) {
    CallDescriptor offer = call->offer->offer();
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
  first.as_before = is_as_before(first, {rest, to});
  node_.control->post(first);
}

bool Agenda::is_as_before(const CallDescriptor &first, std::span<const char> rest) {
  if (first.generation == 0) { // Host calls have no launches to keep.
    last_post_.clear();
    return false;
  }
  const uint64_t withdrawals = node_.peer(node_.rank).page().exports.withdrawals;
  const size_t size =
      sizeof withdrawals + sizeof first + rest.size() + 2 * sizeof(char *) * posted_.size();
  bool same = last_post_.size() == size;
  last_post_.resize(size);
  auto next = [&, at = last_post_.data()](const void *data, size_t bytes) mutable {
    same = same && std::memcmp(at, data, bytes) == 0;
    if (!same) {
      std::memcpy(at, data, bytes);
    }
    at += bytes;
  };
  next(&withdrawals, sizeof withdrawals);
  next(&first, sizeof first);
  next(rest.data(), rest.size());
  for (const Call *call : posted_) {
    // A buffer that is not exported has no address in its offer.
    const auto &[send, recv] = call->description.buffers;
    next(std::array{send.first, recv.first}.data(), 2 * sizeof(char *));
  }
  return same;
}

bool Agenda::all_as_before() const {
  bool all = true;
  for (int rank = 0; all && rank < node_.ranks(); ++rank) {
    all = node_.control->ballot<CallDescriptor>(rank).as_before;
  }
  return all;
}

std::span<Agreed> Agenda::agree_as_before() {
  for (size_t i = 0; i < posted_.size(); ++i) {
    agreed_[i].call = posted_[i];
  }
  return std::span(agreed_).first(posted_.size());
}

bool Agenda::ordered() const { return std::ranges::all_of(posted_, &Call::ordered); }

void Agenda::Reader::step() {
  ended = !current.offer.another_follows;
  if (!ended) {
    char *next = current.after + current.offer.bytes_after;
    std::memcpy(&current.offer, next, sizeof(CallDescriptor));
    current.after = next + sizeof(CallDescriptor);
  }
}

uint64_t Agenda::read_up_to(uint32_t key) {
  uint64_t absent = 0;
  for (Reader &reader : readers_) {
    while (!reader.ended && reader.current.offer.key < key) {
      reader.step();
    }
    absent |= uint64_t{reader.current.offer.key != key} << (&reader - readers_.data());
  }
  return absent;
}

std::span<Agreed> Agenda::agree() {
  readers_.resize(node_.ranks());
  uint32_t highest_first = 0;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    const auto first = node_.control->ballot<CallDescriptor>(rank);
    readers_[rank] = {{first, node_.control->attachment(rank, first.long_message)}, false};
    highest_first = std::max(highest_first, first.key);
  }
  size_t count = 0;
  for (Call *call : posted_) {
    call->absent = read_up_to(call->key);
    if (call->absent == 0) {
      Agreed &agreed = count++ < agreed_.size() ? agreed_[count - 1] : agreed_.emplace_back();
      agreed.call = call;
      agreed.plan.offers.resize(readers_.size());
      for (int rank = 0; rank < node_.ranks(); ++rank) {
        agreed.plan.take_offer(rank, readers_[rank].current);
      }
    }
  }
  lowest_key_ = count > 0 || highest_first == no_key ? 0 : highest_first;
  return std::span(agreed_).first(count);
}

} // namespace gpuccl
