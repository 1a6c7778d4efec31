// What only Open MPI can tell: whether it has gpuccl, and what a job's ranks really get.
#pragma once

#include "contrib/info/report.hpp"

namespace info {

/// Needs no MPI_Init, so it starts no daemon.
OpenMpi ask_open_mpi();

/// Whether this is a rank of mpirun's, or one of several of srun's.
bool was_launched();

/// Starts MPI, tries an Allreduce as a program would, and ends MPI. Only rank 0 gets the result.
std::optional<Job> try_job();

} // namespace info
