// Starts and ends MPI for a program that does not.
//
// MPI_Init waits for all ranks of the job, while NCCL's calls may come from a few, with the others
// waiting for those. So it runs in a thread, from a rank's first sign that it uses NCCL.
#pragma once

#include <cstdint>
#include <functional>

namespace gpuccl::nccl {

/// These two do not need MPI. The first throws unless this process is a rank of a job.
int world_rank();
uint64_t job_id();

/// Starts it if the program will not, or can join in. Never waits for other ranks.
void start_mpi_early();
/// Starts it unless it is running.
void start_mpi();
/// The first time that it is, this sees to it that at_mpi_end() is called.
bool mpi_is_running();
/// True from the start of MPI_Finalize on.
bool mpi_has_ended();
void at_mpi_end();

/// Polls until it is true, with ever longer naps. After a while it says what it waits for.
void await(const char *what, const std::function<bool()> &done);

} // namespace gpuccl::nccl
