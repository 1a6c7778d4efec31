// Finds out who holds up a blocking call that the stock component has, which cannot say. Ranks ask
// those at doubling distances, and pass on the names of any that do not answer.
#pragma once

#include "connect/message_context.hpp"
#include "plan/network_plan.hpp"

namespace gpuccl {

class StallInquiry {
public:
  /// For the cluster's latest blocking call.
  StallInquiry(Cluster &cluster, const NetworkPlan &plan) : cluster_(cluster), plan_(plan) {}
  StallInquiry(const StallInquiry &) = delete;
  StallInquiry &operator=(const StallInquiry &) = delete;

  /// The ranks that are missing. Throws the cluster's failure, if it has one.
  std::vector<int> look_around();

private:
  Cluster &cluster_;
  const NetworkPlan &plan_;
  std::optional<MessageContext> context_;
};

} // namespace gpuccl
