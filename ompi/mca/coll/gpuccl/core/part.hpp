// Some ranks of a communicator across nodes, which the engine treats as a communicator of their
// own. It sets itself up at its first call, as any other does.
#pragma once

#include "core/node_queue.hpp"

namespace gpuccl {

struct Part {
  /// The members are in order, and this rank is one of them.
  Part(const Communicator &whole, std::vector<int> members, gpuccl_tag_set tag_set);

  const std::vector<int> ranks;
  gpuccl_communicator mpi;
  Communicator communicator;
  NodeQueue node_queue{communicator};
};

} // namespace gpuccl
