#include "engine/all_gather.hpp"

#include <algorithm>

namespace gpuccl {

bool AllGather::advance() {
  const int ranks = communicator_.size;
  while (messages_.finished()) {
    if (gathered_ == ranks) {
      return true;
    }
    const int count = std::min(gathered_, ranks - gathered_);
    const size_t bytes = count * record_bytes_;
    messages_.receive((communicator_.rank + gathered_) % ranks,
                      &records_[gathered_ * record_bytes_], bytes);
    messages_.send((communicator_.rank - gathered_ + ranks) % ranks, records_.data(), bytes);
    gathered_ += count;
  }
  return false;
}

} // namespace gpuccl
