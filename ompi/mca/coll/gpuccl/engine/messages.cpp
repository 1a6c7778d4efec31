#include "engine/messages.hpp"

#include "engine/error.hpp"

namespace gpuccl {
namespace {

void check(int result) {
  if (result != 0) {
    throw Error(gpuccl_failure, "a message failed with Open MPI error " + std::to_string(result));
  }
}

} // namespace

void Messages::send(int peer, const void *data, size_t count, void *type) {
  const gpuccl_message message{const_cast<void *>(data), count, type, peer, tag_};
  check(host_.send(&communicator_, &message, &requests_.emplace_back()));
}

void Messages::receive(int peer, void *data, size_t count, void *type) {
  const gpuccl_message message{data, count, type, peer, tag_};
  check(host_.receive(&communicator_, &message, &requests_.emplace_back()));
}

bool Messages::finished() {
  for (int result = 0; !requests_.empty() && host_.request_finished(requests_.back(), &result);) {
    host_.free_request(requests_.back());
    requests_.pop_back();
    check(result);
  }
  return requests_.empty();
}

} // namespace gpuccl
