// A communicator's blocking calls. Programs repeat them, so the last one's operation is kept, as a
// persistent call's would be.
#pragma once

#include "core/operation.hpp"

namespace gpuccl {

class BlockingCalls {
public:
  int run(Communicator &communicator, NodeQueue &node_queue, const gpuccl_call &call);

private:
  gpuccl_call call_{};
  std::optional<Operation> operation_;
};

} // namespace gpuccl

/// What a communicator holds from its first use.
struct gpuccl_node {
  static gpuccl_node &of(gpuccl::Process &process, gpuccl_communicator &communicator);

  gpuccl::Communicator communicator;
  gpuccl::NodeQueue node_queue{communicator};
  gpuccl::BlockingCalls blocking{};
};
