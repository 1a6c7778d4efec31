// The collectives of `doubling` that have a root.
#pragma once

#include "plan/algorithms/method.hpp"

#include <bit>

namespace gpuccl::planner {

/// How often one must double to reach `count`.
inline int rounds_for(int count) { return std::bit_width(static_cast<unsigned>(count - 1)); }

/// A round with more blocks has several lanes, so that slots stay short and no lane grows long.
constexpr uint32_t most_in_message = 1024;

namespace binomial {

void write(const Task &task, Schedule &part);
Effort effort(const Task &task);
void add_traffic(const Task &task, Traffic &traffic);

} // namespace binomial
} // namespace gpuccl::planner
