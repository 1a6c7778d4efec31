/* What the component exports for libgpuccl. */
#ifndef GPUCCL_MCA_HANDLES_H
#define GPUCCL_MCA_HANDLES_H

#include "core/bridge.h"

#include <mpi.h>

#pragma GCC visibility push(default)

MPI_Datatype mca_coll_gpuccl_type(enum gpuccl_element element);
MPI_Op mca_coll_gpuccl_op(enum gpuccl_operator which);
int mca_coll_gpuccl_remote_error(void);
const char *mca_coll_gpuccl_last_error(void);

/* These are as in <gpuccl.h>. No call means a barrier. */
int mca_coll_gpuccl_enqueue(MPI_Comm comm, struct gpuccl_call *call, void *stream);
int mca_coll_gpuccl_enqueue_p2p(MPI_Comm comm, struct gpuccl_p2p *work, void *stream);
int mca_coll_gpuccl_enqueue_request(MPI_Request request, void *stream);
int mca_coll_gpuccl_group_start(void);
int mca_coll_gpuccl_group_end(void);
void mca_coll_gpuccl_group_cancel(void);
int mca_coll_gpuccl_abort(MPI_Comm comm);
int mca_coll_gpuccl_async_error(MPI_Comm comm, int *error);
int mca_coll_gpuccl_alloc_mem(MPI_Aint size, MPI_Comm comm, void **memory);
int mca_coll_gpuccl_free_mem(void *memory);
int mca_coll_gpuccl_register(void *memory, MPI_Aint size, MPI_Comm comm);
int mca_coll_gpuccl_deregister(void *memory);

#pragma GCC visibility pop

#endif
