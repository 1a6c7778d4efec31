#include "p2p/unexpected.hpp"

#include "core/error.hpp"

namespace gpuccl::p2p {

void check_pml(int result) {
  if (result != 0) {
    throw Error(gpuccl_failure,
                "Open MPI's point-to-point failed with code " + std::to_string(result));
  }
}

UnexpectedQueue::Messages::iterator UnexpectedQueue::find(const gpuccl_posting &wanted) {
  return std::ranges::find_if(messages_, [&](const UnexpectedMessage &message) {
    return message.comm == wanted.comm &&
           (wanted.peer == gpuccl_any_peer || wanted.peer == message.outcome.source) &&
           (wanted.tag == gpuccl_any_tag || wanted.tag == message.outcome.tag);
  });
}

std::optional<UnexpectedMessage> UnexpectedQueue::take(const gpuccl_posting &wanted) {
  const auto found = find(wanted);
  if (found == messages_.end()) {
    return {};
  }
  const UnexpectedMessage message = *found;
  messages_.erase(found);
  host_.release(message.comm);
  return message;
}

gpuccl_probed UnexpectedQueue::ask_pml(const gpuccl_posting &wanted, bool takes) const {
  gpuccl_probed probed{};
  check_pml(pml_.probe(&wanted, takes, &probed));
  return probed;
}

bool UnexpectedQueue::may_be_token(void *comm, const gpuccl_outcome &outcome) const {
  return outcome.bytes == sizeof(Token) &&
         pml_.local_peer(comm, outcome.source) != gpuccl_remote_peer;
}

void UnexpectedQueue::hold_up_to(void *comm, const gpuccl_outcome &last) {
  gpuccl_posting any_tag{};
  any_tag.comm = comm;
  any_tag.peer = last.source;
  any_tag.tag = gpuccl_any_tag;
  for (gpuccl_probed next = ask_pml(any_tag, true); next.found; next = ask_pml(any_tag, true)) {
    host_.retain(comm);
    messages_.push_back({comm, next.outcome, next.matched});
    if (next.outcome.tag == last.tag) {
      return;
    }
  }
}

// The program's own message of that length is read too, and kept for its receive.
gpuccl_outcome UnexpectedQueue::read(UnexpectedMessage &message) const {
  if (message.matched != nullptr && may_be_token(message.comm, message.outcome)) {
    const gpuccl_posting posting{&message.content,
                                 sizeof(Token),
                                 host_.byte_type,
                                 message.comm,
                                 message.outcome.source,
                                 message.outcome.tag,
                                 gpuccl_any_receive,
                                 std::exchange(message.matched, nullptr),
                                 nullptr};
    void *request = nullptr;
    check_pml(pml_.post(&posting, &request));
    for (gpuccl_outcome ignored{}; !pml_.test(request, &ignored);) {
      host_.progress();
    }
    pml_.release(request);
  }
  gpuccl_outcome outcome = message.outcome;
  if (const Offer *offer =
          message.matched == nullptr ? links_.offer_of(message.content) : nullptr) {
    outcome.bytes = offer->bytes;
  }
  return outcome;
}

gpuccl_probed UnexpectedQueue::probe(const gpuccl_posting &wanted, bool takes) {
  std::optional<UnexpectedMessage> taken = takes ? take(wanted) : std::nullopt;
  if (!taken && find(wanted) == messages_.end()) {
    const gpuccl_probed probed = ask_pml(wanted, takes);
    if (!probed.found || !may_be_token(wanted.comm, probed.outcome)) {
      return probed;
    }
    if (takes) {
      taken = {wanted.comm, probed.outcome, probed.matched};
    } else {
      hold_up_to(wanted.comm, probed.outcome);
    }
  }
  if (taken) {
    const gpuccl_outcome outcome = read(*taken);
    return {true, outcome, taken->matched,
            taken->matched == nullptr ? new UnexpectedMessage(*taken) : nullptr};
  }
  const auto found = find(wanted);
  return found != messages_.end() ? gpuccl_probed{true, read(*found), nullptr, nullptr}
                                  : gpuccl_probed{};
}

} // namespace gpuccl::p2p
