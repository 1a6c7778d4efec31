/* What MPI cannot say: narrow floats, an average, what went wrong, and calls on streams. The
 * handles go into ordinary MPI calls, on device or host buffers, with gpuccl on or off. They exist
 * between MPI_Init and MPI_Finalize, and the program does not free them.
 *
 *   MPI_Allreduce(MPI_IN_PLACE, gradients, count, GPUCCL_BFLOAT16, GPUCCL_AVG, comm);
 */
#ifndef GPUCCL_H
#define GPUCCL_H

#include <mpi.h>

#define GPUCCL_VERSION_MAJOR 0
#define GPUCCL_VERSION_MINOR 2
#define GPUCCL_VERSION_PATCH 0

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

/* MPI's calls in the order of a hipStream_t or a cudaStream_t, which may be under capture. Each
 * returns at once, but for the first between any ranks, which connects them. All ranks of a
 * collective use this form. Errors go to the communicator's handler. */
int gpuccl_allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm, void *stream);
int gpuccl_reduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype type,
                          MPI_Op op, int root, MPI_Comm comm, void *stream);
int gpuccl_reduce_scatter_enqueue(const void *sendbuf, void *recvbuf, const int recvcounts[],
                                  MPI_Datatype type, MPI_Op op, MPI_Comm comm, void *stream);
int gpuccl_reduce_scatter_block_enqueue(const void *sendbuf, void *recvbuf, int recvcount,
                                        MPI_Datatype type, MPI_Op op, MPI_Comm comm, void *stream);
int gpuccl_bcast_enqueue(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm,
                         void *stream);
int gpuccl_allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                             void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                             void *stream);
int gpuccl_gather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                          void *stream);
int gpuccl_scatter_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                           int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                           void *stream);
int gpuccl_alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                            void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                            void *stream);
int gpuccl_alltoallv_enqueue(const void *sendbuf, const int sendcounts[], const int sdispls[],
                             MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                             const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm,
                             void *stream);
int gpuccl_barrier_enqueue(MPI_Comm comm, void *stream);
/* Any persistent collective. The request stays inactive: the stream shows when the call is done. */
int gpuccl_start_enqueue(MPI_Request *request, void *stream);
int gpuccl_startall_enqueue(int count, MPI_Request requests[], void *stream);
/* These match only each other. The next message from a rank must fit a receive of the same group.
 */
int gpuccl_send_enqueue(const void *buffer, int count, MPI_Datatype type, int dest, int tag,
                        MPI_Comm comm, void *stream);
int gpuccl_recv_enqueue(void *buffer, int count, MPI_Datatype type, int source, int tag,
                        MPI_Comm comm, void *stream);

/* The same with 64-bit counts, named as in MPI 4. Ranks may mix the two forms. */
int gpuccl_allreduce_enqueue_c(const void *sendbuf, void *recvbuf, MPI_Count count,
                               MPI_Datatype type, MPI_Op op, MPI_Comm comm, void *stream);
int gpuccl_reduce_enqueue_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type,
                            MPI_Op op, int root, MPI_Comm comm, void *stream);
int gpuccl_reduce_scatter_enqueue_c(const void *sendbuf, void *recvbuf,
                                    const MPI_Count recvcounts[], MPI_Datatype type, MPI_Op op,
                                    MPI_Comm comm, void *stream);
int gpuccl_reduce_scatter_block_enqueue_c(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                          MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                                          void *stream);
int gpuccl_bcast_enqueue_c(void *buffer, MPI_Count count, MPI_Datatype type, int root,
                           MPI_Comm comm, void *stream);
int gpuccl_allgather_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                               void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                               MPI_Comm comm, void *stream);
int gpuccl_gather_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                            void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
                            MPI_Comm comm, void *stream);
int gpuccl_scatter_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                             void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
                             MPI_Comm comm, void *stream);
int gpuccl_alltoall_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                              void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                              MPI_Comm comm, void *stream);
int gpuccl_alltoallv_enqueue_c(const void *sendbuf, const MPI_Count sendcounts[],
                               const MPI_Aint sdispls[], MPI_Datatype sendtype, void *recvbuf,
                               const MPI_Count recvcounts[], const MPI_Aint rdispls[],
                               MPI_Datatype recvtype, MPI_Comm comm, void *stream);
int gpuccl_send_enqueue_c(const void *buffer, MPI_Count count, MPI_Datatype type, int dest, int tag,
                          MPI_Comm comm, void *stream);
int gpuccl_recv_enqueue_c(void *buffer, MPI_Count count, MPI_Datatype type, int source, int tag,
                          MPI_Comm comm, void *stream);

/* This thread's calls between the two run side by side, from the outermost end. */
int gpuccl_group_start(void);
int gpuccl_group_end(void);
/* In place of an end. None of the outermost group's calls then runs. */
void gpuccl_group_cancel(void);

/* Any thread may call these two, whatever MPI's thread level. The first frees the kernels that wait
 * in the communicator, and fails it. The second gives MPI_SUCCESS, or why it has failed. */
int gpuccl_comm_abort(MPI_Comm comm);
int gpuccl_comm_async_error(MPI_Comm comm, int *error);

/* Memory on the current GPU that the communicator's ranks on this node map once, and then work on
 * where it is. Allocating is collective. Freeing is not, and waits for the GPU. */
int gpuccl_alloc_mem(MPI_Aint size, MPI_Comm comm, void *baseptr);
int gpuccl_free_mem(void *base);
/* The same for memory of the program's, which must not be freed before it is deregistered. Memory
 * that peers cannot map is accepted, and is copied as before. */
int gpuccl_register(void *base, MPI_Aint size, MPI_Comm comm);
int gpuccl_deregister(void *base);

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
