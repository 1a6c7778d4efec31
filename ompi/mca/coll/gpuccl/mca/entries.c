/* The coll table's functions. Each only writes its arguments into a gpuccl_call. */
#include "mca/arguments.h"
#include "mca/glue.h"

typedef ompi_datatype_t *Type;

/* The stock components build collectives from others, through the same table. */
static int run(struct gpuccl_communicator *shared, const struct gpuccl_call *call) {
  return gpuccl_is_in_stock() ? gpuccl_call_stock(shared, call, NULL) : gpuccl_run(shared, call);
}

#define UNWRAP(...) __VA_ARGS__
#define CALL(name, call_form, fields)                                                              \
  { .kind = gpuccl_##name, .form = (call_form), UNWRAP fields }

/* Beneath another component, such as monitoring, the caller tells nothing. */
#define DEFINE_FORMS(name, parameters, fields)                                                     \
  static int name(UNWRAP parameters, ompi_communicator_t *comm, mca_coll_base_module_t *module) {  \
    struct gpuccl_call call = CALL(name, gpuccl_blocking, fields);                                 \
    call.unreported = comm->c_coll->coll_##name == (name) &&                                       \
                      !gpuccl_is_in_binding(__builtin_return_address(0), #name);                   \
    return run(&((gpuccl_module_t *)module)->shared, &call);                                       \
  }                                                                                                \
  static int i##name(UNWRAP parameters, ompi_communicator_t *comm, ompi_request_t **request,       \
                     mca_coll_base_module_t *module) {                                             \
    struct gpuccl_call call = CALL(name, gpuccl_nonblocking, fields);                              \
    call.internal = gpuccl_is_internal(&call, __builtin_return_address(0));                        \
    return gpuccl_submit((gpuccl_module_t *)module, &call, request);                               \
  }                                                                                                \
  static int name##_init(UNWRAP parameters, ompi_communicator_t *comm, struct ompi_info_t *info,   \
                         ompi_request_t **request, mca_coll_base_module_t *module) {               \
    struct gpuccl_call call = CALL(name, gpuccl_persistent, fields);                               \
    return gpuccl_submit((gpuccl_module_t *)module, &call, request);                               \
  }

/* clang-format off */
#define SEND_EVEN const void *from, Count from_count, Type from_type
#define RECV_EVEN void *to, Count to_count, Type to_type
#define SEND_UNEVEN const void *from, Counts from_counts, Places from_at, Type from_type
#define RECV_UNEVEN void *to, Counts to_counts, Places to_at, Type to_type
#define EVEN_SEND .send = EVEN(from, from_count, from_type)
#define EVEN_RECV .recv = EVEN(to, to_count, to_type)
#define UNEVEN_SEND \
  .send = UNEVEN(from, GPUCCL_FROM_COUNTS(from_counts), GPUCCL_FROM_PLACES(from_at), from_type)
#define UNEVEN_RECV \
  .recv = UNEVEN(to, GPUCCL_FROM_COUNTS(to_counts), GPUCCL_FROM_PLACES(to_at), to_type)
#define REDUCING const void *from, void *to, Count count, Type type, ompi_op_t *op
#define REDUCTION .send = EVEN(from, count, type), .recv = EVEN(to, count, type), .op = op

#define DEFINE_MIXED(name, Displacements, FROM) \
  DEFINE_FORMS(name, \
    (const void *from, Counts from_counts, Displacements from_at, const Type *from_types, \
     void *to, Counts to_counts, Displacements to_at, const Type *to_types), \
    (.send = MIXED(from, GPUCCL_FROM_COUNTS(from_counts), FROM(from_at), from_types), \
     .recv = MIXED(to, GPUCCL_FROM_COUNTS(to_counts), FROM(to_at), to_types)))

DEFINE_FORMS(allgather, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(allgatherv, (SEND_EVEN, RECV_UNEVEN), (EVEN_SEND, UNEVEN_RECV))
DEFINE_FORMS(alltoall, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(alltoallv, (SEND_UNEVEN, RECV_UNEVEN), (UNEVEN_SEND, UNEVEN_RECV))
DEFINE_MIXED(alltoallw, Places, GPUCCL_FROM_PLACES)
DEFINE_FORMS(gather, (SEND_EVEN, RECV_EVEN, int root), (EVEN_SEND, EVEN_RECV, .root = root))
DEFINE_FORMS(gatherv, (SEND_EVEN, RECV_UNEVEN, int root), (EVEN_SEND, UNEVEN_RECV, .root = root))
DEFINE_FORMS(scatter, (SEND_EVEN, RECV_EVEN, int root), (EVEN_SEND, EVEN_RECV, .root = root))
DEFINE_FORMS(scatterv, (SEND_UNEVEN, RECV_EVEN, int root), (UNEVEN_SEND, EVEN_RECV, .root = root))
DEFINE_FORMS(bcast, (RECV_EVEN, int root),
             (.send = EVEN(to, to_count, to_type), EVEN_RECV, .root = root))
DEFINE_FORMS(allreduce, (REDUCING), (REDUCTION))
DEFINE_FORMS(scan, (REDUCING), (REDUCTION))
DEFINE_FORMS(exscan, (REDUCING), (REDUCTION))
DEFINE_FORMS(reduce, (REDUCING, int root), (REDUCTION, .root = root))
DEFINE_FORMS(reduce_scatter_block, (REDUCING), (REDUCTION))
DEFINE_FORMS(reduce_scatter,
             (const void *from, void *to, Counts counts, Type type, ompi_op_t *op),
             (.send = UNEVEN(from, GPUCCL_FROM_COUNTS(counts), INTS(NULL), type),
              .recv = EVEN(to, gpuccl_number(GPUCCL_FROM_COUNTS(counts), ompi_comm_rank(comm)), type),
              .op = op))
DEFINE_FORMS(neighbor_allgather, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(neighbor_allgatherv, (SEND_EVEN, RECV_UNEVEN), (EVEN_SEND, UNEVEN_RECV))
DEFINE_FORMS(neighbor_alltoall, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(neighbor_alltoallv, (SEND_UNEVEN, RECV_UNEVEN), (UNEVEN_SEND, UNEVEN_RECV))
DEFINE_MIXED(neighbor_alltoallw, Offsets, GPUCCL_FROM_OFFSETS)
/* clang-format on */

static int reduce_local(REDUCING, mca_coll_base_module_t *module) {
  const struct gpuccl_call call = CALL(reduce_local, gpuccl_blocking, (REDUCTION));
  return gpuccl_run(&((gpuccl_module_t *)module)->shared, &call);
}

#define LIST_SLOT(slot) .coll_##slot = (slot),
#define LIST_FORMS(name) GPUCCL_FOR_EACH_FORM(LIST_SLOT, name)

const mca_coll_base_module_t gpuccl_entries = {.coll_ibarrier = gpuccl_ibarrier,
                                               .coll_barrier_init = gpuccl_barrier_init,
                                               GPUCCL_FOR_EACH_KIND(LIST_FORMS)
                                                   LIST_SLOT(reduce_local)};
