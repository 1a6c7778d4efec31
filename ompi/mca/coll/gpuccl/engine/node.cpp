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

void Node::post_failure(const Error &error) {
  if (board) {
    board->fail(error.elsewhere().kind(), error.what());
  }
}

void Node::warn_of_unused(gpuccl_kind kind, int speaker) const {
  if (const Algorithm forced = settings.algorithms[kind];
      forced != Algorithm::automatic && speaker == 0) {
    process.warn("Some calls of " + std::string(name_of(kind)) + " do not use " +
                     std::string(name_of(forced)),
                 "it cannot do them on this machine with these parameters");
  }
}

} // namespace gpuccl
