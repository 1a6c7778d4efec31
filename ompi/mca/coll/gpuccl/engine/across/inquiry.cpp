#include "engine/across/inquiry.hpp"

namespace gpuccl {

std::vector<int> Inquiry::look_around() {

  if (!conversation_) {
    conversation_.emplace(cluster_, CallId{0, cluster_.blocking_calls}, itinerary_.signature,
                          itinerary_.root);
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
  conversation_->ask_around(asked);
  return conversation_->culprits();
}

} // namespace gpuccl
