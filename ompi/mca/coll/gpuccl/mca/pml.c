/* Stands in front of Open MPI's point-to-point. The bindings call through the table mca_pml, whose
 * entries this replaces. A call that the engine does not want goes on as it came, and so do Open
 * MPI's own, which have negative tags. */
#include "mca/pml.h"
#include "mca/glue.h"

#include "ompi/message/message.h"
#include "ompi/runtime/params.h"

#define BELOW(name) gpuccl_pml_below.pml_##name

/* The count of a matched message that is the engine's. */
static const size_t peeked_mark = SIZE_MAX;

static int prepare(const struct gpuccl_posting *posting, enum gpuccl_form form,
                   struct gpuccl_p2p_route *route) {
  *route = (struct gpuccl_p2p_route){0};
  return posting->tag < MPI_ANY_TAG || posting->peer == MPI_PROC_NULL
             ? OMPI_SUCCESS
             : gpuccl_p2p_prepare(posting, form, route);
}

static int wait_and_free(ompi_request_t *request, ompi_status_public_t *status) {
  ompi_request_wait_completion(request);
  if (status != MPI_STATUS_IGNORE) {
    OMPI_COPY_STATUS(status, request->req_status, false);
  }
  const int result = request->req_status.MPI_ERROR;
  ompi_request_free(&request);
  return result;
}

/* For a call that is the engine's, or that has failed. It blocks if it has no request. */
static int serve(int result, const struct gpuccl_posting *posting, enum gpuccl_form form,
                 const struct gpuccl_p2p_route *route, ompi_request_t **request,
                 ompi_status_public_t *status) {
  if (result != OMPI_SUCCESS) {
    return result;
  }
  ompi_request_t *made = gpuccl_make_p2p_request(posting, form, route->message);
  if (form == gpuccl_blocking) {
    return wait_and_free(made, status);
  }
  *request = made;
  return OMPI_SUCCESS;
}

static enum gpuccl_p2p_mode mode_of(mca_pml_base_send_mode_t mode) {
  switch (mode) {
  case MCA_PML_BASE_SEND_SYNCHRONOUS: return gpuccl_synchronous_send;
  case MCA_PML_BASE_SEND_BUFFERED: return gpuccl_buffered_send;
  case MCA_PML_BASE_SEND_READY: return gpuccl_ready_send;
  default: return gpuccl_standard_send;
  }
}

static inline int send_as(enum gpuccl_form form, const void *data, size_t count,
                          ompi_datatype_t *type, int peer, int tag, mca_pml_base_send_mode_t mode,
                          ompi_communicator_t *comm, ompi_request_t **request) {
  const struct gpuccl_posting posting = {(void *)data, count,         type, comm, peer,
                                         tag,          mode_of(mode), NULL, NULL};
  struct gpuccl_p2p_route route;
  const int result = prepare(&posting, form, &route);
  if (result != OMPI_SUCCESS || route.message != NULL) {
    return serve(result, &posting, form, &route, request, MPI_STATUS_IGNORE);
  }
  return form == gpuccl_blocking ? BELOW(send)(data, count, type, peer, tag, mode, comm)
                                 : (form == gpuccl_persistent ? BELOW(isend_init) : BELOW(isend))(
                                       data, count, type, peer, tag, mode, comm, request);
}

static int blocking_send(const void *data, size_t count, ompi_datatype_t *type, int peer, int tag,
                         mca_pml_base_send_mode_t mode, ompi_communicator_t *comm) {
  return send_as(gpuccl_blocking, data, count, type, peer, tag, mode, comm, NULL);
}

static int isend(const void *data, size_t count, ompi_datatype_t *type, int peer, int tag,
                 mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                 ompi_request_t **request) {
  return send_as(gpuccl_nonblocking, data, count, type, peer, tag, mode, comm, request);
}

static int isend_init(const void *data, size_t count, ompi_datatype_t *type, int peer, int tag,
                      mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                      ompi_request_t **request) {
  return send_as(gpuccl_persistent, data, count, type, peer, tag, mode, comm, request);
}

/* The PML's own, for its other receives and for its persistent ones. */
static _Atomic(ompi_request_free_fn_t) free_receive[2];

/* One that is freed while it is under way may still match, and so counts for good. */
static int free_unwatched(ompi_request_t **handle) {
  ompi_request_t *request = *handle;
  if (REQUEST_COMPLETE(request) || request->req_state == OMPI_REQUEST_INACTIVE) {
    gpuccl_p2p_end_unwatched();
  }
  request->req_free =
      atomic_load_explicit(&free_receive[request->req_persistent], memory_order_relaxed);
  return ompi_request_free(handle);
}

static inline int receive_as(enum gpuccl_form form, void *data, size_t count, ompi_datatype_t *type,
                             int peer, int tag, ompi_communicator_t *comm, ompi_request_t **request,
                             ompi_status_public_t *status) {
  const struct gpuccl_posting posting = {data, count, type, comm, peer, tag, gpuccl_any_receive,
                                         NULL, NULL};
  struct gpuccl_p2p_route route;
  int result = prepare(&posting, form, &route);
  if (result != OMPI_SUCCESS || route.message != NULL) {
    return serve(result, &posting, form, &route, request, status);
  }
  result = form == gpuccl_blocking ? BELOW(recv)(data, count, type, peer, tag, comm, status)
                                   : (form == gpuccl_persistent ? BELOW(irecv_init) : BELOW(irecv))(
                                         data, count, type, peer, tag, comm, request);
  if (route.unwatched && (form == gpuccl_blocking || result != OMPI_SUCCESS)) {
    gpuccl_p2p_end_unwatched();
  } else if (route.unwatched) {
    atomic_store_explicit(&free_receive[(*request)->req_persistent], (*request)->req_free,
                          memory_order_relaxed);
    (*request)->req_free = free_unwatched;
  }
  return result;
}

static int blocking_recv(void *data, size_t count, ompi_datatype_t *type, int peer, int tag,
                         ompi_communicator_t *comm, ompi_status_public_t *status) {
  return receive_as(gpuccl_blocking, data, count, type, peer, tag, comm, NULL, status);
}

static int irecv(void *data, size_t count, ompi_datatype_t *type, int peer, int tag,
                 ompi_communicator_t *comm, ompi_request_t **request) {
  return receive_as(gpuccl_nonblocking, data, count, type, peer, tag, comm, request,
                    MPI_STATUS_IGNORE);
}

static int irecv_init(void *data, size_t count, ompi_datatype_t *type, int peer, int tag,
                      ompi_communicator_t *comm, ompi_request_t **request) {
  return receive_as(gpuccl_persistent, data, count, type, peer, tag, comm, request,
                    MPI_STATUS_IGNORE);
}

/* Not by Open MPI's free list, whose inline code needs its compiler's flags. */
static void free_peeked(ompi_message_t *message) {
  if (message->m_f_to_c_index != MPI_UNDEFINED) {
    opal_pointer_array_set_item(&ompi_message_f_to_c_table, message->m_f_to_c_index, NULL);
  }
  OBJ_RELEASE(message->comm);
  OBJ_RELEASE(message);
}

static int receive_matched(void *data, size_t count, ompi_datatype_t *type, ompi_message_t **handle,
                           ompi_request_t **request, ompi_status_public_t *status) {
  ompi_message_t *message = *handle;
  const enum gpuccl_form form = request == NULL ? gpuccl_blocking : gpuccl_nonblocking;
  const bool is_peeked = message->count == peeked_mark;
  const struct gpuccl_posting posting = {data,
                                         count,
                                         type,
                                         message->comm,
                                         MPI_ANY_SOURCE,
                                         MPI_ANY_TAG,
                                         gpuccl_any_receive,
                                         is_peeked ? NULL : message,
                                         is_peeked ? message->req_ptr : NULL};
  struct gpuccl_p2p_route route;
  const int result = prepare(&posting, form, &route);
  if (result == OMPI_SUCCESS && route.message == NULL) {
    return request == NULL ? BELOW(mrecv)(data, count, type, handle, status)
                           : BELOW(imrecv)(data, count, type, handle, request);
  }
  if (result != OMPI_SUCCESS) {
    return result;
  }
  *handle = MPI_MESSAGE_NULL;
  const int served = serve(result, &posting, form, &route, request, status);
  if (is_peeked) {
    free_peeked(message);
  }
  return served;
}

static int mrecv(void *data, size_t count, ompi_datatype_t *type, ompi_message_t **message,
                 ompi_status_public_t *status) {
  return receive_matched(data, count, type, message, NULL, status);
}

static int imrecv(void *data, size_t count, ompi_datatype_t *type, ompi_message_t **message,
                  ompi_request_t **request) {
  return receive_matched(data, count, type, message, request, MPI_STATUS_IGNORE);
}

static int probe_in_engine(const struct gpuccl_posting *wanted, int *found,
                           ompi_message_t **message, ompi_status_public_t *status) {
  struct gpuccl_probed probed = {0};
  int result = gpuccl_p2p_probe(wanted, message != NULL, &probed);
  while (result == OMPI_SUCCESS && !probed.found && found == NULL) {
    opal_progress();
    result = gpuccl_p2p_probe(wanted, message != NULL, &probed);
  }
  if (found != NULL) {
    *found = probed.found;
  }
  if (probed.found) {
    gpuccl_fill_status(status, &probed.outcome);
  }
  if (message == NULL) {
    return result;
  }
  *message = !probed.found            ? MPI_MESSAGE_NULL
             : probed.matched != NULL ? probed.matched
                                      : OBJ_NEW(ompi_message_t);
  if (*message == NULL) {
    return OMPI_ERR_OUT_OF_RESOURCE;
  }
  if (probed.peeked != NULL) {
    (*message)->comm = wanted->comm;
    OBJ_RETAIN((*message)->comm);
    (*message)->req_ptr = probed.peeked;
    (*message)->peer = probed.outcome.source;
    (*message)->count = peeked_mark;
  }
  return result;
}

/* It blocks without `found`, and takes the message if it has a place for that. */
static int probe_as(int peer, int tag, ompi_communicator_t *comm, int *found,
                    ompi_message_t **message, ompi_status_public_t *status) {
  const struct gpuccl_posting wanted = {.comm = comm, .peer = peer, .tag = tag};
  struct gpuccl_p2p_route route = {0};
  if (tag >= MPI_ANY_TAG && gpuccl_p2p_takes_probe(&wanted, &route)) {
    return probe_in_engine(&wanted, found, message, status);
  }
  const int result = message == NULL
                         ? (found == NULL ? BELOW(probe)(peer, tag, comm, status)
                                          : BELOW(iprobe)(peer, tag, comm, found, status))
                     : found == NULL ? BELOW(mprobe)(peer, tag, comm, message, status)
                                     : BELOW(improbe)(peer, tag, comm, found, message, status);
  if (route.unwatched) {
    gpuccl_p2p_end_unwatched();
  }
  return result;
}

static int probe(int peer, int tag, ompi_communicator_t *comm, ompi_status_public_t *status) {
  return probe_as(peer, tag, comm, NULL, NULL, status);
}

static int iprobe(int peer, int tag, ompi_communicator_t *comm, int *found,
                  ompi_status_public_t *status) {
  return probe_as(peer, tag, comm, found, NULL, status);
}

static int mprobe(int peer, int tag, ompi_communicator_t *comm, ompi_message_t **message,
                  ompi_status_public_t *status) {
  return probe_as(peer, tag, comm, NULL, message, status);
}

/* A build with a direct-call PML has no table, and fault tolerance looks inside the PML's requests.
 */
static bool can_stand_before_pml(void) {
#if MCA_ompi_pml_DIRECT_CALL
  return false;
#elif defined(OPAL_ENABLE_FT_MPI) && OPAL_ENABLE_FT_MPI
  return !ompi_ftmpi_enabled;
#else
  return true;
#endif
}

void gpuccl_stand_before_pml(void) {
  _Static_assert(MPI_ANY_TAG == gpuccl_any_tag && MPI_ANY_SOURCE == gpuccl_any_peer, "wildcards");
  if (!can_stand_before_pml() || !gpuccl_p2p_open(&gpuccl_pml_services)) {
    return;
  }
  gpuccl_pml_below = mca_pml;
  mca_pml.pml_send = blocking_send;
  mca_pml.pml_isend = isend;
  mca_pml.pml_isend_init = isend_init;
  mca_pml.pml_recv = blocking_recv;
  mca_pml.pml_irecv = irecv;
  mca_pml.pml_irecv_init = irecv_init;
  mca_pml.pml_mrecv = mrecv;
  mca_pml.pml_imrecv = imrecv;
  mca_pml.pml_probe = probe;
  mca_pml.pml_iprobe = iprobe;
  mca_pml.pml_mprobe = mprobe;
  mca_pml.pml_improbe = probe_as;
}

/* The PML may have been closed by now, which changed its progress function. */
void gpuccl_leave_pml(void) {
  if (mca_pml.pml_send == blocking_send) {
    gpuccl_pml_below.pml_progress = mca_pml.pml_progress;
    mca_pml = gpuccl_pml_below;
  }
}

bool mca_coll_gpuccl_serves_sends(const char *backend) { return gpuccl_p2p_serves(backend); }

bool mca_coll_gpuccl_is_on_device(const void *data, size_t count, MPI_Datatype type) {
  return gpuccl_p2p_is_on_device(data, count, type);
}
