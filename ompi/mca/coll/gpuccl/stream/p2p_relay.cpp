#include "stream/p2p_relay.hpp"

#include "core/abandoned.hpp"

namespace gpuccl::stream {
namespace {

/// In a slot that has the text of the sender's failure, and its kind as the tag.
constexpr uint64_t failed = UINT64_MAX;

} // namespace

// A send is synchronous, or a rank that only sends could run ahead without bound.
void *P2pRelay::post(P2pFifo::Slot &slot, bool sends) {
  const size_t bytes = offsetof(P2pFifo::Slot, data) + (sends ? slot.bytes : P2pFifo::slot_bytes);
  const gpuccl_message message{&slot, bytes,           nullptr,
                               peer_, gpuccl_pair_tag, sends && slot.bytes_to_come != failed};
  void *request = nullptr;
  check_message(
      (sends ? host_.send : host_.receive)(&status_page.communicator.mpi, &message, &request));
  return request;
}

bool P2pRelay::take_finished(std::deque<void *> &requests) const {
  gpuccl_status status{};
  if (requests.empty() || !host_.request_finished(requests.front(), &status)) {
    return false;
  }
  host_.free_request(requests.front());
  requests.pop_front();
  check_message(status.result);
  return true;
}

bool P2pRelay::advance() {
  bool moved = false;
  for (; take_finished(sends_); fifo_.note_emptied(), moved = true) {
    if (fifo_.filled()->bytes_to_come == 0) {
      note_done();
    }
  }
  for (; take_finished(receives_); fifo_.note_filled(), moved = true) {
    if (const P2pFifo::Slot &slot = *fifo_.empty(); slot.bytes_to_come == failed) {
      throw Error(static_cast<gpuccl_error>(slot.header.tag), {slot.data, slot.bytes});
    }
  }
  for (; P2pFifo::Slot *slot = fifo_.filled(sends_.size()); moved = true) {
    sends_.push_back(post(*slot, true));
  }
  for (; P2pFifo::Slot *slot = fifo_.empty(receives_.size()); moved = true) {
    if (++receives_posted_ > P2pFifo::slots && slot->bytes_to_come == 0) {
      note_done();
    }
    receives_.push_back(post(*slot, false));
  }
  return moved;
}

void P2pRelay::abandon(const Error &failure) {
  keep_for_good(fifo_.memory());
  withdraw();

  const auto news = std::make_shared<P2pFifo::Slot>();
  news->header.tag = failure.elsewhere().kind();
  news->bytes = std::string_view(failure.what()).copy(news->data, sizeof news->data);
  news->bytes_to_come = failed;
  keep_for_good(news);
  host_.free_request(post(*news, true));
}

void P2pRelay::withdraw() {
  std::ranges::for_each(std::exchange(sends_, {}), host_.free_request);
  std::ranges::for_each(std::exchange(receives_, {}), host_.cancel_request);
}

} // namespace gpuccl::stream
