/* With gpuccl off, no MPI_Op can give an average, since it never learns how many ranks there are.
 * So a program's first use of <gpuccl.h> puts this in front of the stock reductions. It takes the
 * calls with an operation of that header, and passes on all others as they are. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/base.h"
#include "ompi/mca/coll/base/coll_base_util.h"

/* Not from the coll table, whose modules stay as they are: other threads may be in mid-call. */
static gpuccl_module_t *guest_of(ompi_communicator_t *comm) {
  mca_coll_base_avail_coll_t *selected = NULL;
  OPAL_LIST_FOREACH_REV(selected, comm->c_coll->module_list, mca_coll_base_avail_coll_t) {
    if (selected->ac_component_name == mca_coll_gpuccl_component.collm_version.mca_component_name) {
      break;
    }
  }
  return (gpuccl_module_t *)selected->ac_module;
}

#define UNWRAP(...) __VA_ARGS__
#define DEFINE_SLOT(slot, parameters, arguments)                                                   \
  static int slot(UNWRAP parameters, mca_coll_base_module_t *below) {                              \
    gpuccl_module_t *guest = guest_of(comm);                                                       \
    return gpuccl_own_operator_of(op) != GPUCCL_OPERATOR_NONE                                      \
               ? gpuccl_entries.coll_##slot(UNWRAP arguments, &guest->super)                       \
               : guest->stock.coll_##slot(UNWRAP arguments, below);                                \
  }

/* clang-format off */
#define DEFINE_FORMS(name, parameters, arguments) \
  DEFINE_SLOT(name, (UNWRAP parameters, ompi_communicator_t *comm), (UNWRAP arguments, comm)) \
  DEFINE_SLOT(i##name, (UNWRAP parameters, ompi_communicator_t *comm, ompi_request_t **request), \
              (UNWRAP arguments, comm, request)) \
  DEFINE_SLOT(name##_init, \
              (UNWRAP parameters, ompi_communicator_t *comm, struct ompi_info_t *info, \
               ompi_request_t **request), \
              (UNWRAP arguments, comm, info, request))
#define PARAMETERS(Type) const void *from, void *to, Type count, ompi_datatype_t *type, ompi_op_t *op
#define ARGUMENTS from, to, count, type, op

DEFINE_FORMS(allreduce, (PARAMETERS(Count)), (ARGUMENTS))
DEFINE_FORMS(exscan, (PARAMETERS(Count)), (ARGUMENTS))
DEFINE_FORMS(reduce, (PARAMETERS(Count), int root), (ARGUMENTS, root))
DEFINE_FORMS(reduce_scatter, (PARAMETERS(Counts)), (ARGUMENTS))
DEFINE_FORMS(reduce_scatter_block, (PARAMETERS(Count)), (ARGUMENTS))
DEFINE_FORMS(scan, (PARAMETERS(Count)), (ARGUMENTS))
/* clang-format on */

static int reduce_local(PARAMETERS(Count), mca_coll_base_module_t *below) {
  gpuccl_module_t *guest = guest_of(MPI_COMM_SELF);
  return gpuccl_own_operator_of(op) != GPUCCL_OPERATOR_NONE
             ? gpuccl_entries.coll_reduce_local(ARGUMENTS, &guest->super)
             : guest->stock.coll_reduce_local(ARGUMENTS, below);
}

#define TAKE_SLOT(slot)                                                                            \
  if (comm->c_coll->coll_##slot != NULL) {                                                         \
    __atomic_store_n(&comm->c_coll->coll_##slot, slot, __ATOMIC_RELEASE);                          \
  }

static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm) {
  gpuccl_attach((gpuccl_module_t *)base, comm);
  GPUCCL_FOR_EACH_FORM(TAKE_SLOT, allreduce)
  GPUCCL_FOR_EACH_FORM(TAKE_SLOT, exscan)
  GPUCCL_FOR_EACH_FORM(TAKE_SLOT, reduce)
  GPUCCL_FOR_EACH_FORM(TAKE_SLOT, reduce_scatter)
  GPUCCL_FOR_EACH_FORM(TAKE_SLOT, reduce_scatter_block)
  GPUCCL_FOR_EACH_FORM(TAKE_SLOT, scan)
  TAKE_SLOT(reduce_local)
  return OMPI_SUCCESS;
}

mca_coll_base_module_t *gpuccl_query_as_guest(ompi_communicator_t *comm, int *priority) {
  gpuccl_module_t *module = gpuccl_make_module();
  if (module == NULL) {
    return NULL;
  }
  module->guest = true;
  module->super.coll_module_enable = enable;
  *priority = INT_MAX;
  return &module->super;
}

void gpuccl_join_as_guest(void) {
  mca_base_component_list_item_t *entry = OBJ_NEW(mca_base_component_list_item_t);
  entry->cli_component = &mca_coll_gpuccl_component.collm_version;
  opal_list_append(&ompi_coll_base_framework.framework_components, &entry->super);

  for (int i = 0; i < opal_pointer_array_get_size(&ompi_mpi_communicators); ++i) {
    ompi_communicator_t *comm = opal_pointer_array_get_item(&ompi_mpi_communicators, i);
    /* During an MPI_Comm_idup, the parent also holds the place of the copy. */
    if (comm != NULL && gpuccl_number_of(comm) == (unsigned)i && comm->c_coll != NULL) {
      mca_coll_base_avail_coll_t *selected = OBJ_NEW(mca_coll_base_avail_coll_t);
      selected->ac_component_name = entry->cli_component->mca_component_name;
      selected->ac_module = gpuccl_query_as_guest(comm, &selected->ac_priority);
      opal_list_append(comm->c_coll->module_list, &selected->super);
      enable(selected->ac_module, comm);
    }
  }
}
