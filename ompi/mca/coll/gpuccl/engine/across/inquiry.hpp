// Finds out who holds up a blocking call that the stock component has, which cannot say. Ranks ask
// those at doubling distances, and pass on the names of any that do not answer.
#pragma once

#include "engine/across/conversation.hpp"
#include "engine/across/itinerary.hpp"

namespace gpuccl {

class Inquiry {
public:
  /// For the cluster's latest blocking call.
  Inquiry(Cluster &cluster, const Itinerary &itinerary)
      : cluster_(cluster), itinerary_(itinerary) {}
  Inquiry(const Inquiry &) = delete;
  Inquiry &operator=(const Inquiry &) = delete;

  /// The ranks that are missing. Throws the cluster's failure, if it has one.
  std::vector<int> look_around();

private:
  Cluster &cluster_;
  const Itinerary &itinerary_;
  std::optional<Conversation> conversation_;
};

} // namespace gpuccl
