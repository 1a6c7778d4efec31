/* What the component exports for libgpuccl, and for the library with NCCL's interface. */
#ifndef GPUCCL_MCA_HANDLES_H
#define GPUCCL_MCA_HANDLES_H

#include "core/bridge.h"

#include <mpi.h>

#ifdef __cplusplus
extern "C" {
#endif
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

/* These are as gpuccl_enqueue_call(), gpuccl_connect_streams() and gpuccl_offer_region(). For the
 * first, only MPI_IN_PLACE means in place. */
int mca_coll_gpuccl_enqueue_as_given(MPI_Comm comm, const struct gpuccl_call *call,
                                     const struct gpuccl_factor *factor, void *stream);
int mca_coll_gpuccl_connect(MPI_Comm comm);
int mca_coll_gpuccl_offer(void *memory, size_t size, MPI_Comm comm);

/* Before MPI_Init: has Open MPI take its locks, whatever the program asks for. `opened` runs in
 * MPI_Init, before that waits for other ranks. */
void mca_coll_gpuccl_expect_threads(void (*opened)(void));
bool mca_coll_gpuccl_has_threads(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
