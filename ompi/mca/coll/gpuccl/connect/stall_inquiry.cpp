#include "connect/stall_inquiry.hpp"

namespace gpuccl {

std::vector<int> StallInquiry::look_around() {
  if (!context_) {
    context_.emplace(cluster_, CallId{0, cluster_.blocking_calls}, plan_.signature, plan_.root);
  }
  cluster_.check_transports();
  cluster_.check_processes();
  if (cluster_.has_failed()) {
    throw Error(cluster_.failure());
  }
  std::vector<int> asked;
  for (int distance = 1; distance < cluster_.ranks(); distance *= 2) {
    asked.push_back((cluster_.rank + distance) % cluster_.ranks());
  }
  context_->ask_around(asked);
  return context_->culprits();
}

} // namespace gpuccl
