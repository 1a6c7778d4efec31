/* The request that a program holds for a send or a receive that the engine serves. */
#include "mca/requests.h"

/* The program has one reference, and the engine another while the message is under way. */
typedef struct {
  ompi_request_t super;
  struct gpuccl_p2p_message *message;
  ompi_datatype_t *type;
} gpuccl_p2p_request_t;

static void destruct(gpuccl_p2p_request_t *request) {
  gpuccl_p2p_discard(request->message);
  OMPI_DATATYPE_RELEASE(request->type);
  OBJ_RELEASE(request->super.req_mpi_object.comm);
}

static OBJ_CLASS_INSTANCE(gpuccl_p2p_request_t, ompi_request_t, NULL, destruct);

static struct gpuccl_p2p_message *activate(ompi_request_t *request) {
  gpuccl_activate(request);
  OBJ_RETAIN(request);
  return ((gpuccl_p2p_request_t *)request)->message;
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
  OBJ_RELEASE(request);
  *handle = MPI_REQUEST_NULL;
  return OMPI_SUCCESS;
}

static int cancel(ompi_request_t *request, int complete) {
  gpuccl_p2p_cancel(((gpuccl_p2p_request_t *)request)->message);
  return OMPI_SUCCESS;
}

int gpuccl_make_p2p_request(const struct gpuccl_posting *posting, enum gpuccl_form form,
                            struct gpuccl_p2p_message *message, ompi_request_t **request) {
  gpuccl_p2p_request_t *made = OBJ_NEW(gpuccl_p2p_request_t);
  if (made == NULL) {
    gpuccl_p2p_discard(message);
    return OMPI_ERR_OUT_OF_RESOURCE;
  }
  made->message = message;
  made->type = posting->type;
  OMPI_DATATYPE_RETAIN(made->type);
  ompi_request_t *base = &made->super;
  const struct gpuccl_request_kind kind = {OMPI_REQUEST_PML, start, free_request, cancel};
  gpuccl_init_request(base, kind, form, posting->comm);
  gpuccl_p2p_set_request(message, base);
  *request = base;
  if (form != gpuccl_persistent) {
    activate(base);
    gpuccl_p2p_start(&message, 1, form == gpuccl_blocking);
  }
  return OMPI_SUCCESS;
}

void gpuccl_complete_p2p_request(void *handle, const struct gpuccl_outcome *outcome) {
  ompi_request_t *request = handle;
  gpuccl_fill_status(&request->req_status, outcome);
  request->req_status.MPI_ERROR = outcome->result;
  ompi_request_complete(request, true);
  OBJ_RELEASE(request);
}
