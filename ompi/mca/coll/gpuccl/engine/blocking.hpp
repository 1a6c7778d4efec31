#pragma once

#include "engine/bootstrap.hpp"
#include "engine/collective.hpp"

/// What a communicator holds from its first use. Without a board, all its calls are staged.
struct gpuccl_node {
  gpuccl::Node node;
  std::optional<gpuccl::Error> error{};
};

namespace gpuccl {

int run_blocking(const Collective &collective);

} // namespace gpuccl
