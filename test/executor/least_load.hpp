// What no algorithm can beat on a node's links, worked out apart from the planner.
#pragma once

#include "plan/schedule/kinds.h"
#include "topo/plan.hpp"

/// A lower bound on the busiest link's load over its capacity, in blocks, with one rank on each
/// GPU. It stops looking for a better one at `enough`. Any GPU may relay and reduce. Where xGMI or
/// NVLink join all GPUs, PCIe between them does not count.
double least_load(const gpuccl::topo::Plan &plan, gpuccl_kind kind, int root, double enough);
