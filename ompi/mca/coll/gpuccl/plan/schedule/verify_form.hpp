// The verifier's checks that need no run: bounds, maxima, addresses, dependencies and counts.
#pragma once

#include "plan/schedule/verify.hpp"

namespace gpuccl::planner {

/// Throws a ScheduleError. Once it has returned, every index in `parts` is safe to follow.
void verify_form(std::span<const Schedule> parts);

} // namespace gpuccl::planner
