#include "engine/stream/mail_relay.hpp"

#include "engine/abandoned.hpp"

namespace gpuccl::stream {
namespace {

/// In a slot that has the text of the sender's failure, and its kind as the tag.
constexpr uint64_t failed = UINT64_MAX;

} // namespace

// A send is synchronous, or a rank that only sends could run ahead without bound.
void *MailRelay::post(Mailbox::Slot &slot, bool sends) {
  const size_t bytes = offsetof(Mailbox::Slot, data) + (sends ? slot.bytes : Mailbox::slot_bytes);
  const gpuccl_message message{&slot, bytes, nullptr,
                               peer_, tag_,  sends && slot.bytes_to_come != failed};
  void *request = nullptr;
  check_message((sends ? host_.send : host_.receive)(&sentry.communicator.mpi, &message, &request));
  return request;
}

bool MailRelay::take_finished(std::deque<void *> &requests) const {
  gpuccl_status status{};
  if (requests.empty() || !host_.request_finished(requests.front(), &status)) {
    return false;
  }
  host_.free_request(requests.front());
  requests.pop_front();
  check_message(status.result);
  return true;
}

bool MailRelay::advance() {
  bool moved = false;
  for (; take_finished(sends_); mailbox_.note_emptied(), moved = true) {
    if (mailbox_.filled()->bytes_to_come == 0) {
      note_done();
    }
  }
  for (; take_finished(receives_); mailbox_.note_filled(), moved = true) {
    if (const Mailbox::Slot &slot = *mailbox_.empty(); slot.bytes_to_come == failed) {
      throw Error(static_cast<gpuccl_error>(slot.slip.tag), {slot.data, slot.bytes});
    }
  }
  for (; Mailbox::Slot *slot = mailbox_.filled(sends_.size()); moved = true) {
    sends_.push_back(post(*slot, true));
  }
  for (; Mailbox::Slot *slot = mailbox_.empty(receives_.size()); moved = true) {
    if (++receives_posted_ > Mailbox::slots && slot->bytes_to_come == 0) {
      note_done();
    }
    receives_.push_back(post(*slot, false));
  }
  return moved;
}

// A peer that is owed nothing may have freed the communicator, and Open MPI would give the news to
// the next one with that context.
void MailRelay::abandon(const Error &failure) {
  keep_for_good(mailbox_.memory());
  withdraw();
  if (!is_expected() && at_rest()) {
    return;
  }
  const auto news = std::make_shared<Mailbox::Slot>();
  news->slip.tag = failure.elsewhere().kind();
  news->bytes = std::string_view(failure.what()).copy(news->data, sizeof news->data);
  news->bytes_to_come = failed;
  keep_for_good(news);
  host_.free_request(post(*news, true));
}

void MailRelay::withdraw() {
  std::ranges::for_each(std::exchange(sends_, {}), host_.free_request);
  std::ranges::for_each(std::exchange(receives_, {}), host_.cancel_request);
}

} // namespace gpuccl::stream
