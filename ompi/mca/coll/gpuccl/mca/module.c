/* A communicator's module. Making one is local, and sets nothing up. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/coll_base_util.h"

#include <stdlib.h>
#include <string.h>

/* Above coll/cuda's 78. */
enum { priority_of_gpuccl = 90 };

static void construct(gpuccl_module_t *module) {
  module->comm = NULL;
  module->guest = module->above_han = false;
  atomic_init(&module->uses_streams, false);
  memset(module->calls, 0, sizeof module->calls);
  module->rooted_calls = NULL;
  module->world_tags = 0;
  memset(&module->shared, 0, sizeof module->shared);
  memset(&module->stock, 0, sizeof module->stock);
  OBJ_CONSTRUCT(&module->tag_lock, opal_recursive_mutex_t);
}

#define RELEASE_SLOT(slot)                                                                         \
  if (module->super.coll_##slot != NULL) {                                                         \
    OBJ_RELEASE(module->stock.coll_##slot##_module);                                               \
  }
#define RELEASE_FORMS(name) GPUCCL_FOR_EACH_FORM(RELEASE_SLOT, name)

static void destruct(gpuccl_module_t *module) {
  /* MPI_Finalize closes the component only after the point-to-point. */
  if (module->comm == MPI_COMM_WORLD) {
    gpuccl_hang_up();
  }
  gpuccl_forget(&module->shared);
  GPUCCL_FOR_EACH_KIND(RELEASE_FORMS)
  RELEASE_SLOT(reduce_local)
  RELEASE_SLOT(ibarrier)
  RELEASE_SLOT(barrier_init)
  free(module->rooted_calls);
  OBJ_DESTRUCT(&module->tag_lock);
}

static OBJ_CLASS_INSTANCE(gpuccl_module_t, mca_coll_base_module_t, construct, destruct);

/* Only where there is something to fall back on. */
#define TAKE_SLOT(slot)                                                                            \
  if (module->stock.coll_##slot != NULL) {                                                         \
    OBJ_RETAIN(module->stock.coll_##slot##_module);                                                \
    GPUCCL_INSTALL(comm, slot, gpuccl_entries.coll_##slot, base);                                  \
    base->coll_##slot = gpuccl_entries.coll_##slot;                                                \
  }
#define TAKE_FORMS(name) GPUCCL_FOR_EACH_FORM(TAKE_SLOT, name)

#define USE_LIBNBC(name)                                                                           \
  if (below->ac_module->coll_i##name != NULL) {                                                    \
    module->stock.coll_i##name = below->ac_module->coll_i##name;                                   \
    module->stock.coll_i##name##_module = below->ac_module;                                        \
  }

/* Ranks hand nonblocking calls on in different orders. libnbc matches them by gpuccl's tags, where
 * ucc, hcoll and adapt would go by that order. */
static void look_below(gpuccl_module_t *module) {
  mca_coll_base_avail_coll_t *below = NULL;
  OPAL_LIST_FOREACH(below, module->comm->c_coll->module_list, mca_coll_base_avail_coll_t) {
    if (strcmp(below->ac_component_name, "libnbc") == 0) {
      GPUCCL_FOR_EACH_KIND(USE_LIBNBC)
    }
    module->above_han |= strcmp(below->ac_component_name, "han") == 0;
  }
}

void gpuccl_attach(gpuccl_module_t *module, ompi_communicator_t *comm) {
  module->comm = comm;
  module->shared.handle = comm;
  module->shared.id = gpuccl_number_of(comm);
  module->shared.rank = ompi_comm_rank(comm);
  module->shared.size = ompi_comm_size(comm);
  module->shared.remote_size = OMPI_COMM_IS_INTER(comm) ? ompi_comm_remote_size(comm) : 0;
  module->stock = *comm->c_coll;
}

gpuccl_module_t *gpuccl_make_module(void) { return OBJ_NEW(gpuccl_module_t); }

static int enable(mca_coll_base_module_t *base, ompi_communicator_t *comm) {
  gpuccl_module_t *module = (gpuccl_module_t *)base;
  gpuccl_attach(module, comm);
  if (module->shared.remote_size > 0) {
    module->rooted_calls = calloc(module->shared.remote_size + 1, 2 * sizeof(atomic_uint));
    if (module->rooted_calls == NULL) {
      return OMPI_ERR_OUT_OF_RESOURCE;
    }
  }
  module->world_tags = gpuccl_find_world_tags(comm);
  look_below(module);
  GPUCCL_FOR_EACH_KIND(TAKE_FORMS)
  TAKE_SLOT(reduce_local)
  TAKE_SLOT(ibarrier)
  TAKE_SLOT(barrier_init)
  gpuccl_keep_info(comm, "coll_gpuccl_net");
  if (comm == MPI_COMM_SELF && gpuccl_job_reports()) {
    gpuccl_report_at_finalize();
  }
  return OMPI_SUCCESS;
}

#define RETURN_SLOT(slot)                                                                          \
  if (comm->c_coll->coll_##slot##_module == base) {                                                \
    GPUCCL_INSTALL(comm, slot, stock->coll_##slot, stock->coll_##slot##_module);                   \
  }
#define RETURN_FORMS(name) GPUCCL_FOR_EACH_FORM(RETURN_SLOT, name)

static int disable(mca_coll_base_module_t *base, ompi_communicator_t *comm) {
  __attribute__((unused)) const mca_coll_base_comm_coll_t *stock =
      &((gpuccl_module_t *)base)->stock;
  GPUCCL_FOR_EACH_KIND(RETURN_FORMS)
  RETURN_SLOT(reduce_local)
  RETURN_SLOT(ibarrier)
  RETURN_SLOT(barrier_init)
  return OMPI_SUCCESS;
}

mca_coll_base_module_t *gpuccl_query_communicator(ompi_communicator_t *comm, int *priority) {
  gpuccl_module_t *module = gpuccl_make_module();
  if (module == NULL) {
    return NULL;
  }
  module->super.coll_module_enable = enable;
  module->super.coll_module_disable = disable;
  *priority = priority_of_gpuccl;
  return &module->super;
}
