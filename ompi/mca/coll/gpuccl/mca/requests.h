/* What the requests of collectives and of messages have in common. */
#ifndef GPUCCL_MCA_REQUESTS_H
#define GPUCCL_MCA_REQUESTS_H

#include "mca/glue.h"

enum { gpuccl_most_in_batch = 128 };

struct gpuccl_request_kind {
  ompi_request_type_t type;
  ompi_request_start_fn_t start;
  ompi_request_free_fn_t free;
  ompi_request_cancel_fn_t cancel;
};

/* It retains the communicator, whose module MPI_Comm_free would otherwise destroy under it. */
static inline void gpuccl_init_request(ompi_request_t *request, struct gpuccl_request_kind kind,
                                       enum gpuccl_form form, ompi_communicator_t *comm) {
  OMPI_REQUEST_INIT(request, form == gpuccl_persistent);
  request->req_type = kind.type;
  request->req_status = ompi_status_empty;
  request->req_start = kind.start;
  request->req_free = kind.free;
  request->req_cancel = kind.cancel;
  request->req_mpi_object.comm = comm;
  OBJ_RETAIN(comm);
}

static inline void gpuccl_activate(ompi_request_t *request) {
  request->req_complete = REQUEST_PENDING;
  request->req_state = OMPI_REQUEST_ACTIVE;
  request->req_status = ompi_status_empty;
}

static inline int gpuccl_start_in_batches(size_t count, ompi_request_t **requests,
                                          void (*start_batch)(size_t, ompi_request_t **)) {
  for (size_t first = 0; first < count; first += gpuccl_most_in_batch) {
    const size_t left = count - first;
    start_batch(left < gpuccl_most_in_batch ? left : gpuccl_most_in_batch, requests + first);
  }
  return OMPI_SUCCESS;
}

#endif
