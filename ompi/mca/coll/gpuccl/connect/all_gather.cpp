#include "connect/all_gather.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

/// Up to here all ranks tell all at once, which also shows exactly who is missing. More ranks take
/// logarithmic steps.
constexpr int most_ranks_at_once = 16;

} // namespace

bool AllGather::advance() {
  const int ranks = size_;
  while (messages_.finished()) {
    if (gathered_ == ranks) {
      return true;
    }
    const bool at_once = ranks <= most_ranks_at_once;
    do {
      const int count = at_once ? 1 : std::min(gathered_, ranks - gathered_);
      const size_t bytes = count * record_bytes_;
      messages_.receive(peer_at(gathered_), &records_[gathered_ * record_bytes_], bytes);
      messages_.send(peer_at(-gathered_), records_.data(), bytes);
      gathered_ += count;
    } while (at_once && gathered_ < ranks);
  }
  return false;
}

} // namespace gpuccl
