// A communicator's first use. The ranks exchange who and where they are, map each other's shared
// memory, and agree on whether that worked. GPUs are named later, in each call's vote, because a
// program may choose its GPU at any time.
#pragma once

#include "engine/all_gather.hpp"
#include "engine/error.hpp"
#include "engine/node.hpp"

namespace gpuccl {

class Bootstrap {
public:
  Bootstrap(Node &node, gpuccl_communicator &communicator);

  /// True when over. The node then has a board on all ranks, or on none.
  bool advance();
  /// The same on all ranks, if their parameters are bad or differ.
  [[nodiscard]] const std::optional<Error> &error() const { return error_; }

private:
  /// Whether this rank has mapped everything.
  bool connect();
  bool settings_agree();
  void give_up(const std::exception &cause);

  Node &node_;
  gpuccl_communicator &communicator_;
  std::optional<AllGather> introductions_;
  std::optional<AllGather> verdicts_;
  std::optional<Error> error_;
};

} // namespace gpuccl
