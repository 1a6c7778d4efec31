/* What the glue's files share. Only they include Open MPI's internal headers. */
#ifndef GPUCCL_MCA_GLUE_H
#define GPUCCL_MCA_GLUE_H

#include "ompi_config.h"

#include "engine/bridge.h"

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/coll.h"
#include "ompi/op/op.h"

#include <stdatomic.h>

/* Calls X with the name of each slot that a collective has in the coll table. */
#define GPUCCL_FOR_EACH_FORM(X, name) X(name) X(i##name) X(name##_init)

typedef struct {
  mca_coll_base_module_t super;
  ompi_communicator_t *comm;
  struct gpuccl_communicator shared;
  atomic_int next_tag;
  /* Held while the communicator's own tag counter is set for one call. */
  opal_recursive_mutex_t tag_lock;
  /* The functions and modules below this one. */
  mca_coll_base_comm_coll_t stock;
} gpuccl_module_t;

static inline gpuccl_module_t *gpuccl_module_of(struct gpuccl_communicator *shared) {
  return (gpuccl_module_t *)((char *)shared - offsetof(gpuccl_module_t, shared));
}

/* module.c */
mca_coll_base_module_t *gpuccl_query_communicator(ompi_communicator_t *comm, int *priority);

/* entries.c: a module that has only its functions set. */
extern const mca_coll_base_module_t gpuccl_entries;

/* stock.c */
int gpuccl_call_stock(struct gpuccl_communicator *shared, const struct gpuccl_call *call,
                      void **request);

int gpuccl_take_tag(gpuccl_module_t *module);
int gpuccl_ibarrier(ompi_communicator_t *comm, ompi_request_t **request,
                    mca_coll_base_module_t *base);
int gpuccl_barrier_init(ompi_communicator_t *comm, struct ompi_info_t *info,
                        ompi_request_t **request, mca_coll_base_module_t *base);

/* request.c */
int gpuccl_submit(gpuccl_module_t *module, struct gpuccl_call *call, ompi_request_t **request);
void gpuccl_complete(void *request, int result);
void gpuccl_stop_progress(void);

/* host.c */
void gpuccl_say(const char *topic, const char *text);
struct gpuccl_host gpuccl_make_host(void);

/* datatypes.c */
void gpuccl_describe_type(void *type, struct gpuccl_type *description);
void gpuccl_visit_pieces(void *type, size_t count, void (*visit)(void *, ptrdiff_t, size_t),
                         void *context);
void *gpuccl_type_note(void *type);
void gpuccl_set_type_note(void *type, void *note);
enum gpuccl_element gpuccl_element_of(void *type);
enum gpuccl_operator gpuccl_operator_of(void *op);

/* compatibility.c: false, with the reason, if this Open MPI is not the one built for. */
bool gpuccl_fits_open_mpi(char *reason, size_t capacity);

#endif
