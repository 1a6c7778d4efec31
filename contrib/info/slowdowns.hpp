#pragma once

#include "contrib/info/back_ends.hpp"

namespace info {

/// What would slow gpuccl down on this machine, each with its cure if there is one. `root` is the
/// directory that holds sys, proc and usr.
std::vector<std::string> find_slowdowns(const Report &report, const BackEnds &back_ends,
                                        const std::string &root);

} // namespace info
