/* The request that a program holds for a send or a receive that the engine serves. */
#include "mca/requests.h"

/* It lies in its message. The program has one reference, and the engine another while the message
 * is under way. */
typedef struct {
  ompi_request_t super;
  ompi_datatype_t *type;
  atomic_int references;
} gpuccl_p2p_request_t;

_Static_assert(sizeof(gpuccl_p2p_request_t) <= sizeof(struct gpuccl_p2p_message), "room");

static struct gpuccl_p2p_message *message_of(ompi_request_t *request) {
  return (struct gpuccl_p2p_message *)request;
}

/* Returns the new count. Open MPI's own would not order one thread's use before another's freeing.
 */
static int add_references(ompi_request_t *request, int step) {
  atomic_int *references = &((gpuccl_p2p_request_t *)request)->references;
  if (opal_using_threads()) {
    return atomic_fetch_add(references, step) + step;
  }
  const int count = atomic_load_explicit(references, memory_order_relaxed) + step;
  atomic_store_explicit(references, count, memory_order_relaxed);
  return count;
}

static void release(ompi_request_t *request) {
  if (add_references(request, -1) == 0) {
    OMPI_DATATYPE_RELEASE(((gpuccl_p2p_request_t *)request)->type);
    OBJ_RELEASE(request->req_mpi_object.comm);
    OBJ_DESTRUCT(request);
    gpuccl_p2p_discard(message_of(request));
  }
}

static struct gpuccl_p2p_message *activate(ompi_request_t *request) {
  gpuccl_activate(request);
  add_references(request, 1);
  return message_of(request);
}

static void start_batch(size_t count, ompi_request_t **requests) {
  struct gpuccl_p2p_message *together[gpuccl_most_in_batch];
  for (size_t i = 0; i < count; ++i) {
    together[i] = activate(requests[i]);
  }
  gpuccl_p2p_start(together, count, false);
}

static int start(size_t count, ompi_request_t **requests) {
  return gpuccl_start_in_batches(count, requests, start_batch);
}

static int free_request(ompi_request_t **handle) {
  ompi_request_t *request = *handle;
  OMPI_REQUEST_FINI(request);
  release(request);
  *handle = MPI_REQUEST_NULL;
  return OMPI_SUCCESS;
}

static int cancel(ompi_request_t *request, int complete) {
  gpuccl_p2p_cancel(message_of(request));
  return OMPI_SUCCESS;
}

ompi_request_t *gpuccl_make_p2p_request(const struct gpuccl_posting *posting, enum gpuccl_form form,
                                        struct gpuccl_p2p_message *message) {
  gpuccl_p2p_request_t *made = (gpuccl_p2p_request_t *)message;
  ompi_request_t *request = &made->super;
  const struct gpuccl_request_kind kind = {OMPI_REQUEST_PML, start, free_request, cancel};
  OBJ_CONSTRUCT(request, ompi_request_t);
  gpuccl_init_request(request, kind, form, posting->comm);
  atomic_init(&made->references, 1);
  made->type = posting->type;
  OMPI_DATATYPE_RETAIN(made->type);
  if (form != gpuccl_persistent) {
    activate(request);
    gpuccl_p2p_start(&message, 1, form == gpuccl_blocking);
  }
  return request;
}

void gpuccl_complete_p2p_request(struct gpuccl_p2p_message *message,
                                 const struct gpuccl_outcome *outcome) {
  ompi_request_t *request = (ompi_request_t *)message;
  gpuccl_fill_status(&request->req_status, outcome);
  request->req_status.MPI_ERROR = outcome->result;
  ompi_request_complete(request, true);
  release(request);
}
