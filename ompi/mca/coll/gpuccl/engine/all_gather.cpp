#include "engine/all_gather.hpp"

#include "engine/error.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

void check(int result) {
  if (result != 0) {
    throw Error(gpuccl_failure,
                "a set-up message failed with Open MPI error " + std::to_string(result));
  }
}

} // namespace

bool AllGather::advance() {
  const int ranks = communicator_.size;
  while (step_finished()) {
    if (gathered_ == ranks) {
      return true;
    }
    const int count = std::min(gathered_, ranks - gathered_);
    const size_t bytes = count * record_bytes_;
    check(host_.receive(&communicator_, &records_[gathered_ * record_bytes_], bytes,
                        (communicator_.rank + gathered_) % ranks, requests_.data()));
    check(host_.send(&communicator_, records_.data(), bytes,
                     (communicator_.rank - gathered_ + ranks) % ranks, &requests_[1]));
    gathered_ += count;
  }
  return false;
}

bool AllGather::step_finished() {
  for (void *&request : requests_) {
    int result = 0;
    if (request != nullptr) {
      if (!host_.request_finished(request, &result)) {
        return false;
      }
      host_.free_request(request);
      request = nullptr;
    }
    check(result);
  }
  return true;
}

} // namespace gpuccl
