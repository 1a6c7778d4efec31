/* What the glue's files share. Only they include Open MPI's internal headers. */
#ifndef GPUCCL_MCA_GLUE_H
#define GPUCCL_MCA_GLUE_H

#include "mca/versions.h"
#include "p2p/bridge.h"

#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/op/op.h"

#include <stdatomic.h>

/* Calls X with the name of each slot that a collective has in the coll table. */
#define GPUCCL_FOR_EACH_FORM(X, name) X(name) X(i##name) X(name##_init)

/* gpuccl gives out the nonblocking tags, and keeps the first for its own messages. */
enum {
  /* A communicator has one set, and its parts another. */
  gpuccl_communicator_tags = gpuccl_tag_sets * gpuccl_own_tags,
  gpuccl_first_offer_tag = MCA_COLL_BASE_TAG_NONBLOCKING_BASE - gpuccl_offer_tags,
  gpuccl_first_call_tag = gpuccl_first_offer_tag - gpuccl_communicator_tags
};

/* Each sort of call has tags of its own, as only calls of one sort come in one order everywhere. */
enum gpuccl_sequence {
  gpuccl_nonblocking_calls,
  gpuccl_persistent_calls,
  gpuccl_enqueued_calls,
  gpuccl_internal_allreduces,
  gpuccl_internal_bcasts,
  gpuccl_other_internal_calls,
  /* On an intercommunicator, each root has these two. Others in its group may skip its calls. */
  gpuccl_calls_from_root,
  gpuccl_calls_to_root,
  gpuccl_sequences
};

typedef struct {
  mca_coll_base_module_t super;
  ompi_communicator_t *comm;
  struct gpuccl_communicator shared;
  /* Most calls pass it by, and the stock components count the tags. */
  bool guest;
  bool above_han;
  atomic_bool uses_streams;
  /* The first of its tags on MPI_COMM_WORLD, or zero if its messages cannot go there. */
  int world_tags;
  /* So far, by sequence. The last is allocated, with a pair for each remote root and this rank. */
  atomic_uint calls[gpuccl_calls_from_root];
  atomic_uint *rooted_calls;
  /* Held while the communicator's own tag counter is set for one call. */
  opal_recursive_mutex_t tag_lock;
  /* The functions and modules below this one. */
  mca_coll_base_comm_coll_t stock;
} gpuccl_module_t;

static inline gpuccl_module_t *gpuccl_module_of(struct gpuccl_communicator *shared) {
  char *whole = (char *)(shared->whole != NULL ? shared->whole : shared);
  return (gpuccl_module_t *)(whole - offsetof(gpuccl_module_t, shared));
}

/* component.c */
extern const mca_coll_base_component_t mca_coll_gpuccl_component;
/* Starts gpuccl as a guest, unless it is on. */
void gpuccl_start_if_off(void);

/* roll_call.c: the first before the processes' fence in MPI_Init, the others after it. */
void gpuccl_announce(void);
/* False, with the reason, if the job's ranks cannot work together. */
bool gpuccl_check_job(char *reason, size_t capacity);
/* Joins the fence at the end of MPI_Init. mpirun can deadlock if a job aborts while ranks wait
 * there. */
void gpuccl_release_other_ranks(void);
bool gpuccl_is_one_job(ompi_group_t *group);
bool gpuccl_runs_in_all(ompi_group_t *group);
/* Whether rank 0 has asked for the report. */
bool gpuccl_job_reports(void);

/* finalize.c */
void gpuccl_report_at_finalize(void);

/* module.c */
gpuccl_module_t *gpuccl_make_module(void);
void gpuccl_attach(gpuccl_module_t *module, ompi_communicator_t *comm);
mca_coll_base_module_t *gpuccl_query_communicator(ompi_communicator_t *comm, int *priority);

/* guest.c */
void gpuccl_join_as_guest(void);
mca_coll_base_module_t *gpuccl_query_as_guest(ompi_communicator_t *comm, int *priority);

/* handles.c: the datatypes and operations of <gpuccl.h>. Any other handle gives NONE. */
enum gpuccl_operator gpuccl_own_operator_of(const void *op);
enum gpuccl_element gpuccl_own_element_of(const void *type);

/* entries.c: a module that has only its functions set. */
extern const mca_coll_base_module_t gpuccl_entries;

/* stock.c */
int gpuccl_call_stock(struct gpuccl_communicator *shared, const struct gpuccl_call *call,
                      void **request);
/* Whether this thread is in there. */
bool gpuccl_is_in_stock(void);
/* Whether a nonblocking call that returns to that address is Open MPI's own. */
bool gpuccl_is_internal(const struct gpuccl_call *call, const void *caller);
/* Whether that address is in the MPI function whose name has `name` in it, in any case. */
bool gpuccl_is_in_binding(const void *caller, const char *name);
int gpuccl_ibarrier(ompi_communicator_t *comm, ompi_request_t **request,
                    mca_coll_base_module_t *base);
int gpuccl_barrier_init(ompi_communicator_t *comm, struct ompi_info_t *info,
                        ompi_request_t **request, mca_coll_base_module_t *base);

/* tags.c */
int gpuccl_find_world_tags(ompi_communicator_t *comm);
int gpuccl_take_tag(gpuccl_module_t *module, enum gpuccl_sequence sequence);
void gpuccl_number_call(struct gpuccl_communicator *shared, struct gpuccl_call *call,
                        bool is_empty);

/* request.c */
int gpuccl_submit(gpuccl_module_t *module, struct gpuccl_call *call, ompi_request_t **request);
void gpuccl_complete(void *request, int result);
/* Null for a request that is not gpuccl's. */
const struct gpuccl_call *gpuccl_call_of_request(ompi_request_t *request);

/* checks.c: what Open MPI's bindings check for their own calls. Each returns MPI's code, and with
 * an error gives the reason. */
enum { gpuccl_reason_capacity = 256 };
int gpuccl_check_call(ompi_communicator_t *comm, const struct gpuccl_call *call, char *reason);
int gpuccl_check_p2p(ompi_communicator_t *comm, const struct gpuccl_p2p *work, char *reason);

/* host.c */
void gpuccl_say(const char *topic, const char *text);
void gpuccl_stop_job(void);
struct gpuccl_host gpuccl_make_host(bool guest);

/* messages.c: as in gpuccl_host. */
int gpuccl_world_rank_of(const gpuccl_module_t *module, int rank);
int gpuccl_send(struct gpuccl_communicator *shared, const struct gpuccl_message *message,
                void **request);
int gpuccl_receive(struct gpuccl_communicator *shared, const struct gpuccl_message *message,
                   void **request);
bool gpuccl_request_finished(void *handle, struct gpuccl_status *status);
void gpuccl_free_request(void *handle);
void gpuccl_cancel_request(void *request);

/* pml.c */
void gpuccl_stand_before_pml(void);
void gpuccl_leave_pml(void);

/* pml_request.c: the request that a program holds for one of the engine's messages. */
ompi_request_t *gpuccl_make_p2p_request(const struct gpuccl_posting *posting, enum gpuccl_form form,
                                        struct gpuccl_p2p_message *message);
void gpuccl_complete_p2p_request(struct gpuccl_p2p_message *message,
                                 const struct gpuccl_outcome *outcome);
/* As MPI says, this leaves the error field alone. */
static inline void gpuccl_fill_status(ompi_status_public_t *status,
                                      const struct gpuccl_outcome *outcome) {
  if (status != MPI_STATUS_IGNORE) {
    status->MPI_SOURCE = outcome->source;
    status->MPI_TAG = outcome->tag;
    status->_cancelled = outcome->cancelled;
    status->_ucount = outcome->bytes;
  }
}

/* pml_below.c: the function comes before the processes' fence in MPI_Init. */
void gpuccl_announce_mailbox(void);
extern mca_pml_base_module_t gpuccl_pml_below;
extern const struct gpuccl_pml gpuccl_pml_services;

/* datatypes.c */
void gpuccl_describe_type(void *type, struct gpuccl_type *description);
void gpuccl_visit_pieces(void *type, size_t count, void (*visit)(void *, ptrdiff_t, size_t),
                         void *context);
void gpuccl_copy_elements(const void *from, void *to, size_t count, void *type);
void gpuccl_pack(const void *elements, size_t count, void *type, void *packed, size_t bytes);
void gpuccl_unpack(void *elements, size_t count, void *type, const void *packed, size_t bytes);
bool gpuccl_is_number(void *type);
void *gpuccl_type_note(void *type);
void gpuccl_set_type_note(void *type, void *note);
/* Keys end with the last Session, and another may follow. */
void gpuccl_forget_note_key(void);
enum gpuccl_element gpuccl_element_of(void *type);
enum gpuccl_operator gpuccl_operator_of(void *op);

/* compatibility.c: false, with the reason, if this Open MPI is not the one built for. */
bool gpuccl_fits_open_mpi(char *reason, size_t capacity);
/* Keeps one-sided calls working where gpuccl has turned on threads. */
void gpuccl_keep_one_sided(void);

#endif
