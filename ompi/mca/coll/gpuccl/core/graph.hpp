#pragma once

#include "core/outline.hpp"

namespace gpuccl {

/// Whether edges of either direction join all ranks, of which there are 64 at most. It waits, but
/// only for the ranks that this one is joined to.
/// `check` throws to end the wait.
bool graph_is_connected(const Outline &outline, const std::function<void()> &check);

} // namespace gpuccl
