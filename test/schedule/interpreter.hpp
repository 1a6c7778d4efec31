// Runs schedules on numbers, to check the verifier. It shares no code with it.
#pragma once

#include "plan/schedule/schedule.hpp"

#include <random>

namespace gpuccl::planner {

/// Takes the steps in a random order that the lanes, dependencies and messages allow, and compares
/// the outputs with MPI's definition. The parts must be within bounds.
bool computes_its_collective(const std::vector<Schedule> &parts, std::mt19937 &random);

/// Sets every step's `awaited` from the dependencies.
void mark_awaited(Schedule &part);

} // namespace gpuccl::planner
