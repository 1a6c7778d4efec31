// Runs `direct` through the arenas: one kernel on each rank, launched again if it left early.
#pragma once

#include "engine/binding.hpp"
#include "engine/launcher.hpp"

namespace gpuccl {

class RelayRun {
public:
  /// Reads the confirmations from the board.
  RelayRun(const Node &node, const Agreed &agreed, const Confirmation &own, Queue queue);

  bool advance();

private:
  Gpu &gpu_;
  Reduction reduction_;
  Queue queue_;
  Relay relay_{};
  uint64_t ticket_ = 0;
  TicketWatch watch_;
};

} // namespace gpuccl
