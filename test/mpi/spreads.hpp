// Ways to have the world's ranks on several nodes.
#pragma once

#include "test/mpi/support.hpp"

struct Spread {
  std::string name;
  Parameters parameters;
  std::string net;
  int nodes;
};

/// On real nodes, those, with the job's own transport. On one, some layouts with each transport
/// that needs no RDMA device, or with the job's if it names one. None for a single rank.
std::vector<Spread> spreads();

/// The world, in an order in which the nodes take turns irregularly.
MPI_Comm make_shuffled();

/// Whether the last call's path has that among its transports.
bool last_call_used(const std::string &transport);
/// Whether it went by a leader on its GPU, where ranks across nodes share one.
bool last_call_had_stages();
