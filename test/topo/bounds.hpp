// What rings can do, worked out by brute force and apart from the search. The first two take the
// pairs whose path is one bundle of xGMI or NVLink.
#pragma once

#include "topo/plan.hpp"

/// Whether some ring passes all GPUs. For up to 16.
bool links_carry_a_ring(const gpuccl::topo::Plan &plan);

/// The least capacity that leaves any set of GPUs. For up to 16.
double cut_bound(const gpuccl::topo::Plan &plan);

/// What no mix of rings can exceed, however many and however unequal, on the class of path that
/// the plan's rings take. For up to 16.
double linear_program_bound(const gpuccl::topo::Plan &plan);
