/* libgpuccl's calls on streams. Each only writes down its arguments. */
#include "api/gpuccl.h"

#include "mca/arguments.h"
#include "mca/handles.h"

#define ENQUEUE(name, ...)                                                                         \
  mca_coll_gpuccl_enqueue(comm, &(struct gpuccl_call){.kind = gpuccl_##name, __VA_ARGS__}, stream)
#define REDUCTION(n) .send = EVEN(sendbuf, n, type), .recv = EVEN(recvbuf, n, type), .op = op
#define BOTH_EVEN                                                                                  \
  .send = EVEN(sendbuf, sendcount, sendtype), .recv = EVEN(recvbuf, recvcount, recvtype)
#define WIDE(array) ((struct gpuccl_numbers){array, true})
_Static_assert(sizeof(MPI_Count) == sizeof(ptrdiff_t), "wide numbers are as long as an address");

int gpuccl_allreduce_enqueue_c(const void *sendbuf, void *recvbuf, MPI_Count count,
                               MPI_Datatype type, MPI_Op op, MPI_Comm comm, void *stream) {
  return ENQUEUE(allreduce, REDUCTION(count));
}

int gpuccl_allreduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype type,
                             MPI_Op op, MPI_Comm comm, void *stream) {
  return gpuccl_allreduce_enqueue_c(sendbuf, recvbuf, count, type, op, comm, stream);
}

int gpuccl_reduce_enqueue_c(const void *sendbuf, void *recvbuf, MPI_Count count, MPI_Datatype type,
                            MPI_Op op, int root, MPI_Comm comm, void *stream) {
  return ENQUEUE(reduce, REDUCTION(count), .root = root);
}

int gpuccl_reduce_enqueue(const void *sendbuf, void *recvbuf, int count, MPI_Datatype type,
                          MPI_Op op, int root, MPI_Comm comm, void *stream) {
  return gpuccl_reduce_enqueue_c(sendbuf, recvbuf, count, type, op, root, comm, stream);
}

int gpuccl_reduce_scatter_enqueue(const void *sendbuf, void *recvbuf, const int recvcounts[],
                                  MPI_Datatype type, MPI_Op op, MPI_Comm comm, void *stream) {
  return ENQUEUE(reduce_scatter, .send = UNEVEN(sendbuf, INTS(recvcounts), INTS(NULL), type),
                 .recv = EVEN(recvbuf, 0, type), .op = op);
}

int gpuccl_reduce_scatter_enqueue_c(const void *sendbuf, void *recvbuf,
                                    const MPI_Count recvcounts[], MPI_Datatype type, MPI_Op op,
                                    MPI_Comm comm, void *stream) {
  return ENQUEUE(reduce_scatter, .send = UNEVEN(sendbuf, WIDE(recvcounts), WIDE(NULL), type),
                 .recv = EVEN(recvbuf, 0, type), .op = op);
}

int gpuccl_reduce_scatter_block_enqueue_c(const void *sendbuf, void *recvbuf, MPI_Count recvcount,
                                          MPI_Datatype type, MPI_Op op, MPI_Comm comm,
                                          void *stream) {
  return ENQUEUE(reduce_scatter_block, REDUCTION(recvcount));
}

int gpuccl_reduce_scatter_block_enqueue(const void *sendbuf, void *recvbuf, int recvcount,
                                        MPI_Datatype type, MPI_Op op, MPI_Comm comm, void *stream) {
  return gpuccl_reduce_scatter_block_enqueue_c(sendbuf, recvbuf, recvcount, type, op, comm, stream);
}

int gpuccl_bcast_enqueue_c(void *buffer, MPI_Count count, MPI_Datatype type, int root,
                           MPI_Comm comm, void *stream) {
  return ENQUEUE(bcast, .send = EVEN(buffer, count, type), .recv = EVEN(buffer, count, type),
                 .root = root);
}

int gpuccl_bcast_enqueue(void *buffer, int count, MPI_Datatype type, int root, MPI_Comm comm,
                         void *stream) {
  return gpuccl_bcast_enqueue_c(buffer, count, type, root, comm, stream);
}

int gpuccl_allgather_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                               void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                               MPI_Comm comm, void *stream) {
  return ENQUEUE(allgather, BOTH_EVEN);
}

int gpuccl_allgather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                             void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                             void *stream) {
  return gpuccl_allgather_enqueue_c(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype,
                                    comm, stream);
}

int gpuccl_gather_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                            void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
                            MPI_Comm comm, void *stream) {
  return ENQUEUE(gather, BOTH_EVEN, .root = root);
}

int gpuccl_gather_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                          int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                          void *stream) {
  return gpuccl_gather_enqueue_c(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root,
                                 comm, stream);
}

int gpuccl_scatter_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                             void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype, int root,
                             MPI_Comm comm, void *stream) {
  return ENQUEUE(scatter, BOTH_EVEN, .root = root);
}

int gpuccl_scatter_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype, void *recvbuf,
                           int recvcount, MPI_Datatype recvtype, int root, MPI_Comm comm,
                           void *stream) {
  return gpuccl_scatter_enqueue_c(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, root,
                                  comm, stream);
}

int gpuccl_alltoall_enqueue_c(const void *sendbuf, MPI_Count sendcount, MPI_Datatype sendtype,
                              void *recvbuf, MPI_Count recvcount, MPI_Datatype recvtype,
                              MPI_Comm comm, void *stream) {
  return ENQUEUE(alltoall, BOTH_EVEN);
}

int gpuccl_alltoall_enqueue(const void *sendbuf, int sendcount, MPI_Datatype sendtype,
                            void *recvbuf, int recvcount, MPI_Datatype recvtype, MPI_Comm comm,
                            void *stream) {
  return gpuccl_alltoall_enqueue_c(sendbuf, sendcount, sendtype, recvbuf, recvcount, recvtype, comm,
                                   stream);
}

int gpuccl_alltoallv_enqueue(const void *sendbuf, const int sendcounts[], const int sdispls[],
                             MPI_Datatype sendtype, void *recvbuf, const int recvcounts[],
                             const int rdispls[], MPI_Datatype recvtype, MPI_Comm comm,
                             void *stream) {
  return ENQUEUE(alltoallv, .send = UNEVEN(sendbuf, INTS(sendcounts), INTS(sdispls), sendtype),
                 .recv = UNEVEN(recvbuf, INTS(recvcounts), INTS(rdispls), recvtype));
}

int gpuccl_alltoallv_enqueue_c(const void *sendbuf, const MPI_Count sendcounts[],
                               const MPI_Aint sdispls[], MPI_Datatype sendtype, void *recvbuf,
                               const MPI_Count recvcounts[], const MPI_Aint rdispls[],
                               MPI_Datatype recvtype, MPI_Comm comm, void *stream) {
  return ENQUEUE(alltoallv, .send = UNEVEN(sendbuf, WIDE(sendcounts), WIDE(sdispls), sendtype),
                 .recv = UNEVEN(recvbuf, WIDE(recvcounts), WIDE(rdispls), recvtype));
}

int gpuccl_barrier_enqueue(MPI_Comm comm, void *stream) {
  return mca_coll_gpuccl_enqueue(comm, NULL, stream);
}

int gpuccl_start_enqueue(MPI_Request *request, void *stream) {
  return mca_coll_gpuccl_enqueue_request(request != NULL ? *request : NULL, stream);
}

int gpuccl_startall_enqueue(int count, MPI_Request requests[], void *stream) {
  const int code = gpuccl_group_start();
  for (int i = 0; code == MPI_SUCCESS && i < count; ++i) {
    gpuccl_start_enqueue(&requests[i], stream);
  }
  return code != MPI_SUCCESS ? code : gpuccl_group_end();
}

int gpuccl_send_enqueue_c(const void *buffer, MPI_Count count, MPI_Datatype type, int dest, int tag,
                          MPI_Comm comm, void *stream) {
  struct gpuccl_p2p work = {EVEN(buffer, count, type), dest, tag, true};
  return mca_coll_gpuccl_enqueue_p2p(comm, &work, stream);
}

int gpuccl_send_enqueue(const void *buffer, int count, MPI_Datatype type, int dest, int tag,
                        MPI_Comm comm, void *stream) {
  return gpuccl_send_enqueue_c(buffer, count, type, dest, tag, comm, stream);
}

int gpuccl_recv_enqueue_c(void *buffer, MPI_Count count, MPI_Datatype type, int source, int tag,
                          MPI_Comm comm, void *stream) {
  struct gpuccl_p2p work = {EVEN(buffer, count, type), source, tag, false};
  return mca_coll_gpuccl_enqueue_p2p(comm, &work, stream);
}

int gpuccl_recv_enqueue(void *buffer, int count, MPI_Datatype type, int source, int tag,
                        MPI_Comm comm, void *stream) {
  return gpuccl_recv_enqueue_c(buffer, count, type, source, tag, comm, stream);
}

int gpuccl_group_start(void) { return mca_coll_gpuccl_group_start(); }
int gpuccl_group_end(void) { return mca_coll_gpuccl_group_end(); }

void gpuccl_group_cancel(void) { mca_coll_gpuccl_group_cancel(); }

int gpuccl_comm_abort(MPI_Comm comm) { return mca_coll_gpuccl_abort(comm); }
int gpuccl_comm_async_error(MPI_Comm comm, int *error) {
  return mca_coll_gpuccl_async_error(comm, error);
}

int gpuccl_alloc_mem(MPI_Aint size, MPI_Comm comm, void *baseptr) {
  return mca_coll_gpuccl_alloc_mem(size, comm, baseptr);
}
int gpuccl_free_mem(void *base) { return mca_coll_gpuccl_free_mem(base); }

int gpuccl_register(void *base, MPI_Aint size, MPI_Comm comm) {
  return mca_coll_gpuccl_register(base, size, comm);
}
int gpuccl_deregister(void *base) { return mca_coll_gpuccl_deregister(base); }
