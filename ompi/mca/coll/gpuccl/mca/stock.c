/* Turns a gpuccl_call back into a call of the component below. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#define FORWARD(name, ...)                                                                         \
  case gpuccl_##name:                                                                              \
    if (call->form == gpuccl_blocking) {                                                           \
      return stock->coll_##name(__VA_ARGS__, comm, stock->coll_##name##_module);                   \
    }                                                                                              \
    if (call->form == gpuccl_nonblocking) {                                                        \
      return stock->coll_i##name(__VA_ARGS__, comm, made, stock->coll_i##name##_module);           \
    }                                                                                              \
    return stock->coll_##name##_init(__VA_ARGS__, comm, call->info, made,                          \
                                     stock->coll_##name##_init_module)

#define EVEN(side) call->side.base, call->side.count, call->side.type
#define UNEVEN(side) call->side.base, call->side.counts, call->side.displacements, call->side.type
#define MIXED(side, field)                                                                         \
  call->side.base, call->side.counts, call->side.field, (ompi_datatype_t *const *)call->side.types
#define REDUCTION call->send.base, EVEN(recv), call->op

static int forward(struct gpuccl_communicator *shared, const struct gpuccl_call *call,
                   void **request) {
  const mca_coll_base_comm_coll_t *stock = &gpuccl_module_of(shared)->stock;
  ompi_communicator_t *comm = gpuccl_module_of(shared)->comm;
  ompi_request_t **made = (ompi_request_t **)request;
  switch (call->kind) {
    FORWARD(allgather, EVEN(send), EVEN(recv));
    FORWARD(allgatherv, EVEN(send), UNEVEN(recv));
    FORWARD(alltoall, EVEN(send), EVEN(recv));
    FORWARD(alltoallv, UNEVEN(send), UNEVEN(recv));
    FORWARD(alltoallw, MIXED(send, displacements), MIXED(recv, displacements));
    FORWARD(gather, EVEN(send), EVEN(recv), call->root);
    FORWARD(gatherv, EVEN(send), UNEVEN(recv), call->root);
    FORWARD(scatter, EVEN(send), EVEN(recv), call->root);
    FORWARD(scatterv, UNEVEN(send), EVEN(recv), call->root);
    FORWARD(bcast, EVEN(recv), call->root);
    FORWARD(allreduce, REDUCTION);
    FORWARD(scan, REDUCTION);
    FORWARD(exscan, REDUCTION);
    FORWARD(reduce, REDUCTION, call->root);
    FORWARD(reduce_scatter_block, REDUCTION);
    FORWARD(reduce_scatter, call->send.base, call->recv.base, call->send.counts, call->recv.type,
            call->op);
    FORWARD(neighbor_allgather, EVEN(send), EVEN(recv));
    FORWARD(neighbor_allgatherv, EVEN(send), UNEVEN(recv));
    FORWARD(neighbor_alltoall, EVEN(send), EVEN(recv));
    FORWARD(neighbor_alltoallv, UNEVEN(send), UNEVEN(recv));
    FORWARD(neighbor_alltoallw, MIXED(send, wide_displacements), MIXED(recv, wide_displacements));
  default: return stock->coll_reduce_local(REDUCTION, stock->coll_reduce_local_module);
  }
}

/* libnbc forgets to take its tag on a rank that has nothing to do, and then matches nothing. */
static int forward_with_tag(struct gpuccl_communicator *shared, const struct gpuccl_call *call,
                            void **request) {
  ompi_communicator_t *comm = gpuccl_module_of(shared)->comm;
  const int32_t next_tag = comm->c_nbc_tag;
  const int result = forward(shared, call, request);
  if (comm->c_nbc_tag == next_tag) {
    ompi_coll_base_nbc_reserve_tags(comm, 1);
  }
  return result;
}

/* coll/inter wrongly takes one rank's counts to be in another rank's datatype. libnbc does not. */
static bool blocking_form_is_faulty(const struct gpuccl_communicator *shared,
                                    const struct gpuccl_call *call) {
  return shared->remote_size > 0 &&
         (call->kind == gpuccl_gatherv || call->kind == gpuccl_scatterv ||
          call->kind == gpuccl_allgatherv);
}

int gpuccl_call_stock(struct gpuccl_communicator *shared, const struct gpuccl_call *call,
                      void **request) {
  if (call->form != gpuccl_blocking) {
    return forward_with_tag(shared, call, request);
  }
  if (!blocking_form_is_faulty(shared, call)) {
    return forward(shared, call, NULL);
  }
  struct gpuccl_call nonblocking = *call;
  ompi_request_t *own = NULL;
  nonblocking.form = gpuccl_nonblocking;
  const int result = forward_with_tag(shared, &nonblocking, (void **)&own);
  return result != OMPI_SUCCESS ? result : ompi_request_wait(&own, MPI_STATUS_IGNORE);
}
