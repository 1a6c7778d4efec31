/* The request that a program holds for one of the engine's operations. */
#include "mca/requests.h"

#include "ompi/mca/coll/base/coll_base_util.h"

typedef struct {
  /* The MPI bindings keep the call's op and datatypes in this. */
  ompi_coll_base_nbc_request_t super;
  struct gpuccl_operation *operation;
} gpuccl_request_t;

static OBJ_CLASS_INSTANCE(gpuccl_request_t, ompi_coll_base_nbc_request_t, NULL, NULL);

static void start_batch(size_t count, ompi_request_t **requests) {
  struct gpuccl_operation *together[gpuccl_most_in_batch];
  for (size_t i = 0; i < count; ++i) {
    gpuccl_activate(requests[i]);
    together[i] = ((gpuccl_request_t *)requests[i])->operation;
  }
  gpuccl_start(together, count);
}

static int start(size_t count, ompi_request_t **requests) {
  return gpuccl_start_in_batches(count, requests, start_batch);
}

static int free_request(ompi_request_t **handle) {
  ompi_request_t *request = *handle;
  if (!REQUEST_COMPLETE(request)) {
    return MPI_ERR_REQUEST;
  }
  gpuccl_discard(((gpuccl_request_t *)request)->operation);
  OBJ_RELEASE(request->req_mpi_object.comm);
  OMPI_REQUEST_FINI(request);
  OBJ_RELEASE(request);
  *handle = MPI_REQUEST_NULL;
  return OMPI_SUCCESS;
}

static int refuse_to_cancel(ompi_request_t *request, int complete) { return MPI_ERR_REQUEST; }

int gpuccl_submit(gpuccl_module_t *module, struct gpuccl_call *call, ompi_request_t **request) {
  struct gpuccl_operation *operation = NULL;
  const int result = gpuccl_prepare(&module->shared, call, &operation);
  if (result != OMPI_SUCCESS) {
    return result;
  }
  if (operation == NULL) {
    return gpuccl_call_stock(&module->shared, call, (void **)request);
  }
  gpuccl_request_t *made = OBJ_NEW(gpuccl_request_t);
  if (made == NULL) {
    gpuccl_discard(operation);
    return OMPI_ERR_OUT_OF_RESOURCE;
  }
  made->operation = operation;
  ompi_request_t *base = &made->super.super;
  const struct gpuccl_request_kind kind = {OMPI_REQUEST_COLL, start, free_request,
                                           refuse_to_cancel};
  gpuccl_init_request(base, kind, call->form, module->comm);
  gpuccl_set_request(operation, base);
  *request = base;
  return call->form == gpuccl_persistent ? OMPI_SUCCESS : start(1, request);
}

const struct gpuccl_call *gpuccl_call_of_request(ompi_request_t *request) {
  return request->req_start == start ? gpuccl_call_of(((gpuccl_request_t *)request)->operation)
                                     : NULL;
}

void gpuccl_complete(void *request, int result) {
  ompi_request_t *base = request;
  base->req_status.MPI_ERROR = result;
  /* Open MPI 4.1 gives any other type's error to the handler of MPI_COMM_WORLD. It frees the
   * request before it looks at the communicator, which must therefore outlast that. */
  if (result != OMPI_SUCCESS && base->req_type != OMPI_REQUEST_PML) {
    base->req_type = OMPI_REQUEST_PML;
    OBJ_RETAIN(base->req_mpi_object.comm);
  }
  ompi_request_complete(request, true);
}
