/* Turns a gpuccl_call back into a call of the component below. */
#include "mca/glue.h"
#include "mca/handles.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#define FORWARD(name, ...)                                                                         \
  case gpuccl_##name:                                                                              \
    return made == NULL                                                                            \
               ? stock->coll_##name(__VA_ARGS__, comm, stock->coll_##name##_module)                \
               : stock->coll_i##name(__VA_ARGS__, comm, made, stock->coll_i##name##_module)

#define EVEN(side) call->side.base, call->side.count, call->side.type
#define ARRAYS(side)                                                                               \
  call->side.base, GPUCCL_TO_COUNTS(call->side.counts), GPUCCL_TO_PLACES(call->side.displacements)
#define UNEVEN(side) ARRAYS(side), call->side.type
#define MIXED(side) ARRAYS(side), (ompi_datatype_t *const *)call->side.types
#define REDUCTION call->send.base, EVEN(recv), sound_op(call)

/* Where Open MPI's arithmetic is wrong, its algorithms get gpuccl's. Its vector code saturates
 * narrow sums, it mistakes the sign of some 64-bit integers, and it has no 128-bit floats. */
static ompi_op_t *sound_op(const struct gpuccl_call *call) {
  const enum gpuccl_operator which = gpuccl_operator_of(call->op);
  const bool compares = which == GPUCCL_OPERATOR_MIN || which == GPUCCL_OPERATOR_MAX;
  bool wrong = false;
  switch (gpuccl_element_of(call->recv.type)) {
  case GPUCCL_ELEMENT_I8:
  case GPUCCL_ELEMENT_U8:
  case GPUCCL_ELEMENT_I16:
  case GPUCCL_ELEMENT_U16: wrong = which == GPUCCL_OPERATOR_SUM; break;
  case GPUCCL_ELEMENT_I64:
  case GPUCCL_ELEMENT_U64:
    wrong = compares && (call->recv.type == MPI_OFFSET || call->recv.type == MPI_UNSIGNED_LONG);
    break;
  case GPUCCL_ELEMENT_F128:
  case GPUCCL_ELEMENT_COMPLEX_F128: wrong = which != GPUCCL_OPERATOR_NONE; break;
  default: break;
  }
  return wrong ? mca_coll_gpuccl_op(which) : call->op;
}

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
    FORWARD(alltoallw, MIXED(send), MIXED(recv));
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
    FORWARD(reduce_scatter, call->send.base, call->recv.base, GPUCCL_TO_COUNTS(call->send.counts),
            call->recv.type, sound_op(call));
    FORWARD(neighbor_allgather, EVEN(send), EVEN(recv));
    FORWARD(neighbor_allgatherv, EVEN(send), UNEVEN(recv));
    FORWARD(neighbor_alltoall, EVEN(send), EVEN(recv));
    FORWARD(neighbor_alltoallv, UNEVEN(send), UNEVEN(recv));
    FORWARD(neighbor_alltoallw, MIXED(send), MIXED(recv));
  default: return stock->coll_reduce_local(REDUCTION, stock->coll_reduce_local_module);
  }
}

/* gpuccl gives out the communicator's tags, in the order of the program's calls. libnbc would take
 * one when it is called, which may be later on some ranks, and takes none where it has nothing to
 * do. */
int gpuccl_take_tag(gpuccl_module_t *module) {
  if (module->guest) {
    return ompi_coll_base_nbc_reserve_tags(module->comm, 1);
  }
  int tag = atomic_load(&module->next_tag);
  int next = 0;
  do {
    next = tag - 2 > MCA_COLL_BASE_TAG_NONBLOCKING_END ? tag - 1 : gpuccl_first_call_tag;
  } while (!atomic_compare_exchange_weak(&module->next_tag, &tag, next));
  return tag;
}

static void lend_tag(gpuccl_module_t *module, int tag) {
  OPAL_THREAD_LOCK(&module->tag_lock);
  module->comm->c_nbc_tag = tag;
}

static int end_loan(gpuccl_module_t *module, int result) {
  OPAL_THREAD_UNLOCK(&module->tag_lock);
  return result;
}

int gpuccl_ibarrier(ompi_communicator_t *comm, ompi_request_t **request,
                    mca_coll_base_module_t *base) {
  gpuccl_module_t *module = (gpuccl_module_t *)base;
  lend_tag(module, gpuccl_take_tag(module));
  return end_loan(module,
                  module->stock.coll_ibarrier(comm, request, module->stock.coll_ibarrier_module));
}

int gpuccl_barrier_init(ompi_communicator_t *comm, struct ompi_info_t *info,
                        ompi_request_t **request, mca_coll_base_module_t *base) {
  gpuccl_module_t *module = (gpuccl_module_t *)base;
  lend_tag(module, gpuccl_take_tag(module));
  return end_loan(module, module->stock.coll_barrier_init(comm, info, request,
                                                          module->stock.coll_barrier_init_module));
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
  gpuccl_module_t *module = gpuccl_module_of(shared);
  if (request != NULL) {
    lend_tag(module, call->tag);
    return end_loan(module, forward(shared, call, request));
  }
  if (!blocking_form_is_faulty(shared, call)) {
    return forward(shared, call, NULL);
  }
  ompi_request_t *own = NULL;
  lend_tag(module, gpuccl_take_tag(module));
  const int result = end_loan(module, forward(shared, call, (void **)&own));
  return result != OMPI_SUCCESS ? result : ompi_request_wait(&own, MPI_STATUS_IGNORE);
}
