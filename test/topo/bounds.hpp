// What rings over xGMI or NVLink can do, worked out by brute force and apart from the search. Each
// takes the pairs whose path is one bundle.
#pragma once

#include "topo/plan.hpp"

/// Whether some ring passes all GPUs. For up to 16.
bool links_carry_a_ring(const gpuccl::topo::Plan &plan);

/// The least capacity that leaves any set of GPUs. For up to 16.
double cut_bound(const gpuccl::topo::Plan &plan);

/// What no mix of rings can exceed, however many and however unequal. For up to 8.
double linear_program_bound(const gpuccl::topo::Plan &plan);
