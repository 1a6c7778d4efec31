/* The request that a program holds for a send or a receive that the engine serves. */
#include "mca/glue.h"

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

static int start_as(bool blocks, size_t count, ompi_request_t **requests) {
  struct gpuccl_p2p_message *together[128];
  size_t gathered = 0;
  for (size_t i = 0; i < count; ++i) {
    requests[i]->req_complete = REQUEST_PENDING;
    requests[i]->req_state = OMPI_REQUEST_ACTIVE;
    requests[i]->req_status = ompi_status_empty;
    OBJ_RETAIN(requests[i]);
    together[gathered++] = ((gpuccl_p2p_request_t *)requests[i])->message;
    if (i + 1 == count || gathered == sizeof together / sizeof together[0]) {
      gpuccl_p2p_start(together, gathered, blocks);
      gathered = 0;
    }
  }
  return OMPI_SUCCESS;
}

static int start(size_t count, ompi_request_t **requests) {
  return start_as(false, count, requests);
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
  OMPI_REQUEST_INIT(base, form == gpuccl_persistent);
  base->req_type = OMPI_REQUEST_PML;
  base->req_status = ompi_status_empty;
  base->req_start = start;
  base->req_free = free_request;
  base->req_cancel = cancel;
  base->req_mpi_object.comm = posting->comm;
  OBJ_RETAIN(base->req_mpi_object.comm);
  gpuccl_p2p_set_request(message, base);
  *request = base;
  return form == gpuccl_persistent ? OMPI_SUCCESS : start_as(form == gpuccl_blocking, 1, request);
}

void gpuccl_complete_p2p_request(void *handle, const struct gpuccl_outcome *outcome) {
  ompi_request_t *request = handle;
  gpuccl_fill_status(&request->req_status, outcome);
  request->req_status.MPI_ERROR = outcome->result;
  ompi_request_complete(request, true);
  OBJ_RELEASE(request);
}
