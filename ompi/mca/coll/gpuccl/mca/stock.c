/* Turns a gpuccl_call back into a call of the component below, and knows that one's own calls. */
#include "mca/glue.h"
#include "mca/handles.h"

#include <dlfcn.h>
#include <string.h>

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
  lend_tag(module, gpuccl_take_tag(module, gpuccl_nonblocking_calls));
  return end_loan(module,
                  module->stock.coll_ibarrier(comm, request, module->stock.coll_ibarrier_module));
}

int gpuccl_barrier_init(ompi_communicator_t *comm, struct ompi_info_t *info,
                        ompi_request_t **request, mca_coll_base_module_t *base) {
  gpuccl_module_t *module = (gpuccl_module_t *)base;
  lend_tag(module, gpuccl_take_tag(module, gpuccl_persistent_calls));
  return end_loan(module, module->stock.coll_barrier_init(comm, info, request,
                                                          module->stock.coll_barrier_init_module));
}

static _Thread_local int stock_depth;

bool gpuccl_is_in_stock(void) { return stock_depth > 0; }

static bool lies_in_binding(const void *address, const char *name) {
  Dl_info caller;
  return dladdr(address, &caller) != 0 && caller.dli_sname != NULL &&
         strstr(caller.dli_sname, "MPI_") != NULL && strcasestr(caller.dli_sname, name) != NULL;
}

static bool lies_elsewhere_in_open_mpi(const void *address, const char *binding) {
  Dl_info caller;
  Dl_info library;
  return dladdr(address, &caller) != 0 && dladdr((void *)&ompi_comm_dup, &library) != 0 &&
         caller.dli_fbase == library.dli_fbase && !lies_in_binding(address, binding);
}

/* Asking the loader takes microseconds, so the answers are kept. Each address has one question. */
static bool ask(bool (*question)(const void *, const char *), const void *caller,
                const char *name) {
  static _Atomic(uintptr_t) answers[251];
  const uintptr_t address = (uintptr_t)caller;
  _Atomic(uintptr_t) *kept = &answers[address % (sizeof answers / sizeof answers[0])];
  uintptr_t answer = *kept;
  if (answer / 2 != address) {
    *kept = answer = 2 * address + question(caller, name);
  }
  return answer % 2 == 1;
}

bool gpuccl_is_in_binding(const void *caller, const char *name) {
  return ask(lies_in_binding, caller, name);
}

/* Open MPI makes a communicator with such calls, from within its progress. The program's come from
 * a binding. */
bool gpuccl_is_internal(const struct gpuccl_call *call, const void *caller) {
  return stock_depth > 0 || (call->recv.type == MPI_INT &&
                             (call->kind == gpuccl_allreduce || call->kind == gpuccl_reduce ||
                              call->kind == gpuccl_bcast) &&
                             ask(lies_elsewhere_in_open_mpi, caller, "MPI_I"));
}

#define COPY_SLOT(name)                                                                            \
  to->coll_##name = from->coll_##name;                                                             \
  to->coll_##name##_module = from->coll_##name##_module;

static void copy_blocking_slots(const mca_coll_base_comm_coll_t *from,
                                mca_coll_base_comm_coll_t *to) {
  GPUCCL_FOR_EACH_KIND(COPY_SLOT)
}

/* Where han does not suit, it puts others in its own places in the table, and calls the table
 * again. So it gets the table as it would be without gpuccl. */
static int forward_to_han(gpuccl_module_t *module, const struct gpuccl_call *call) {
  mca_coll_base_comm_coll_t *table = module->comm->c_coll;
  mca_coll_base_comm_coll_t with_gpuccl;
  copy_blocking_slots(table, &with_gpuccl);
  copy_blocking_slots(&module->stock, table);
  const int result = forward(&module->shared, call, NULL);
  copy_blocking_slots(table, &module->stock);
  copy_blocking_slots(&with_gpuccl, table);
  return result;
}

int gpuccl_call_stock(struct gpuccl_communicator *shared, const struct gpuccl_call *call,
                      void **request) {
  gpuccl_module_t *module = gpuccl_module_of(shared);
  if (request != NULL) {
    lend_tag(module, call->tag);
    return end_loan(module, forward(shared, call, request));
  }
  ++stock_depth;
  const int result = module->above_han && call->kind != gpuccl_reduce_local
                         ? forward_to_han(module, call)
                         : forward(shared, call, NULL);
  --stock_depth;
  return result;
}
