#include "engine/node.hpp"

namespace gpuccl {

void Node::lose(unsigned lost, bool knows_cause, const std::string &cause) {
  if (knows_cause && (lost & transports) != 0) {
    process.warn("Collectives will be slower, without " + transport_names(lost & transports),
                 cause);
  }
  transports &= ~lost;
  ++changes;
}

} // namespace gpuccl
