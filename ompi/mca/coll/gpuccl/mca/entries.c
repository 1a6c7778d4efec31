/* The coll table's functions. Each only writes its arguments into a gpuccl_call. */
#include "mca/arguments.h"
#include "mca/glue.h"

typedef ompi_datatype_t *Type;

#define UNWRAP(...) __VA_ARGS__
#define CALL(name, call_form, fields)                                                              \
  { .kind = gpuccl_##name, .form = (call_form), UNWRAP fields }

#define DEFINE_FORMS(name, parameters, fields)                                                     \
  static int name(UNWRAP parameters, ompi_communicator_t *comm, mca_coll_base_module_t *module) {  \
    const struct gpuccl_call call = CALL(name, gpuccl_blocking, fields);                           \
    return gpuccl_run(&((gpuccl_module_t *)module)->shared, &call);                                \
  }                                                                                                \
  static int i##name(UNWRAP parameters, ompi_communicator_t *comm, ompi_request_t **request,       \
                     mca_coll_base_module_t *module) {                                             \
    struct gpuccl_call call = CALL(name, gpuccl_nonblocking, fields);                              \
    call.caller = __builtin_return_address(0);                                                     \
    return gpuccl_submit((gpuccl_module_t *)module, &call, request);                               \
  }                                                                                                \
  static int name##_init(UNWRAP parameters, ompi_communicator_t *comm, struct ompi_info_t *info,   \
                         ompi_request_t **request, mca_coll_base_module_t *module) {               \
    struct gpuccl_call call = CALL(name, gpuccl_persistent, fields);                               \
    return gpuccl_submit((gpuccl_module_t *)module, &call, request);                               \
  }

/* clang-format off */
#define SEND_EVEN const void *from, int from_count, Type from_type
#define RECV_EVEN void *to, int to_count, Type to_type
#define SEND_UNEVEN const void *from, const int *from_counts, const int *from_at, Type from_type
#define RECV_UNEVEN void *to, const int *to_counts, const int *to_at, Type to_type
#define EVEN_SEND .send = EVEN(from, from_count, from_type)
#define EVEN_RECV .recv = EVEN(to, to_count, to_type)
#define UNEVEN_SEND .send = UNEVEN(from, from_counts, from_at, from_type)
#define UNEVEN_RECV .recv = UNEVEN(to, to_counts, to_at, to_type)
#define REDUCING const void *from, void *to, int count, Type type, ompi_op_t *op
#define REDUCTION .send = EVEN(from, count, type), .recv = EVEN(to, count, type), .op = op

#define DEFINE_MIXED(name, Displacement, field) \
  DEFINE_FORMS(name, \
    (const void *from, const int *from_counts, const Displacement *from_at, const Type *from_types, \
     void *to, const int *to_counts, const Displacement *to_at, const Type *to_types), \
    (.send = MIXED(from, from_counts, field, from_at, from_types), \
     .recv = MIXED(to, to_counts, field, to_at, to_types)))

DEFINE_FORMS(allgather, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(allgatherv, (SEND_EVEN, RECV_UNEVEN), (EVEN_SEND, UNEVEN_RECV))
DEFINE_FORMS(alltoall, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(alltoallv, (SEND_UNEVEN, RECV_UNEVEN), (UNEVEN_SEND, UNEVEN_RECV))
DEFINE_MIXED(alltoallw, int, displacements)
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
             (const void *from, void *to, const int *counts, Type type, ompi_op_t *op),
             (.send = UNEVEN(from, counts, NULL, type),
              .recv = EVEN(to, counts[ompi_comm_rank(comm)], type), .op = op))
DEFINE_FORMS(neighbor_allgather, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(neighbor_allgatherv, (SEND_EVEN, RECV_UNEVEN), (EVEN_SEND, UNEVEN_RECV))
DEFINE_FORMS(neighbor_alltoall, (SEND_EVEN, RECV_EVEN), (EVEN_SEND, EVEN_RECV))
DEFINE_FORMS(neighbor_alltoallv, (SEND_UNEVEN, RECV_UNEVEN), (UNEVEN_SEND, UNEVEN_RECV))
DEFINE_MIXED(neighbor_alltoallw, MPI_Aint, wide_displacements)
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
