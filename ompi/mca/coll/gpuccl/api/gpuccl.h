/* What MPI cannot say: narrow floats, an average, and what went wrong. The handles go into ordinary
 * MPI calls, on device or host buffers, with gpuccl on or off. They exist between MPI_Init and
 * MPI_Finalize, and the program does not free them.
 *
 *   MPI_Allreduce(MPI_IN_PLACE, gradients, count, GPUCCL_BFLOAT16, GPUCCL_AVG, comm);
 */
#ifndef GPUCCL_H
#define GPUCCL_H

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* IEEE's binary16. It is MPIX_C_FLOAT16 where Open MPI has that. */
#define GPUCCL_FLOAT16 gpuccl_float16()
#define GPUCCL_BFLOAT16 gpuccl_bfloat16()
/* OCP's formats. The first has no infinity, so a result beyond 448 becomes 448. */
#define GPUCCL_FLOAT8_E4M3 gpuccl_float8_e4m3()
#define GPUCCL_FLOAT8_E5M2 gpuccl_float8_e5m2()

/* Open MPI refuses its own operations on those types. These work on them in float, and round once
 * (a sum that runs as a ring or tree, at each hop). They take MPI's numbers too. */
#define GPUCCL_SUM gpuccl_sum()
#define GPUCCL_PROD gpuccl_prod()
#define GPUCCL_MIN gpuccl_min()
#define GPUCCL_MAX gpuccl_max()
/* The sum, divided by the number of its operands. For integers it never overflows, and is cut
 * towards zero. Floats of over 64 bits have none. */
#define GPUCCL_AVG gpuccl_avg()

/* The error code and class of a collective in which another rank, or the way to it, has failed or
 * has timed out. */
#define GPUCCL_ERR_REMOTE gpuccl_err_remote()
/* The text of this process's last error in gpuccl, or "". It lasts until this thread asks again. */
const char *gpuccl_last_error(void);

int gpuccl_err_remote(void);
MPI_Datatype gpuccl_float16(void);
MPI_Datatype gpuccl_bfloat16(void);
MPI_Datatype gpuccl_float8_e4m3(void);
MPI_Datatype gpuccl_float8_e5m2(void);
MPI_Op gpuccl_sum(void);
MPI_Op gpuccl_prod(void);
MPI_Op gpuccl_min(void);
MPI_Op gpuccl_max(void);
MPI_Op gpuccl_avg(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
