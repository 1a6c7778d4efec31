#include "connect/messages.hpp"

#include "core/error.hpp"

#include <atomic>
#include <set>
#include <utility>

namespace gpuccl {

void check_message(int result) {
  if (result != 0) {
    throw Error(gpuccl_failure, "a message failed with Open MPI error " + std::to_string(result));
  }
}

void quarantine(const gpuccl_host &host, gpuccl_communicator &communicator) {
  if (!std::atomic_ref(communicator.quarantined).exchange(true)) {
    host.retain(communicator.handle);
  }
}

void Messages::send(int peer, const void *data, size_t count, void *type) {
  const gpuccl_message message{const_cast<void *>(data), count, type, peer, tag_, false};
  void *request = nullptr;
  check_message(host_.send(&communicator_, &message, &request));
  requests_.push_back({peer, request, nullptr});
}

void Messages::receive(int peer, void *data, size_t count, void *type, size_t *received) {
  const gpuccl_message message{data, count, type, peer, tag_, false};
  void *request = nullptr;
  check_message(host_.receive(&communicator_, &message, &request));
  requests_.push_back({peer, request, received});
}

bool Messages::finished() {
  for (gpuccl_status status{};
       !requests_.empty() && host_.request_finished(requests_.back().request, &status);) {
    host_.free_request(requests_.back().request);
    if (requests_.back().received != nullptr) {
      *requests_.back().received = status.bytes;
    }
    requests_.pop_back();
    check_message(status.result);
  }
  return requests_.empty();
}

std::vector<int> Messages::awaited() const {
  std::set<int> peers;
  for (const auto &[peer, request, received] : requests_) {
    if (gpuccl_status status{}; !host_.request_finished(request, &status)) {
      peers.insert(peer);
    }
  }
  return {peers.begin(), peers.end()};
}

void Messages::abandon() {
  if (!requests_.empty()) {
    quarantine(host_, communicator_);
  }
  for (const auto &[peer, request, received] : std::exchange(requests_, {})) {
    host_.cancel_request(request);
  }
}

} // namespace gpuccl
