/* Open MPI's own point-to-point, as the engine wants it for the program's messages. */
#include "mca/glue.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/message/message.h"

#include <stdlib.h>
#include <string.h>

mca_pml_base_module_t gpuccl_pml_below;

static char mailbox_key[] = "coll.gpuccl.mailbox";

void gpuccl_announce_mailbox(void) {
  size_t bytes = 0;
  const void *address = gpuccl_p2p_announce(&bytes);
  int result = OPAL_SUCCESS;
  OPAL_MODEX_SEND_STRING(result, GPUCCL_PMIX_LOCAL, mailbox_key, (void *)address, bytes);
  (void)result; /* Messages to this rank then pass through the host. */
}

static bool address_of(int world_rank, void *address, size_t bytes) {
  opal_process_name_t name = {OMPI_PROC_MY_NAME->jobid, world_rank};
  uint8_t *found = NULL;
  size_t length = 0;
  int result = OPAL_SUCCESS;
  OPAL_MODEX_RECV_STRING(result, mailbox_key, &name, &found, &length);
  const bool fits = result == OPAL_SUCCESS && found != NULL && length == bytes;
  if (fits) {
    memcpy(address, found, bytes);
  }
  free(found);
  return fits;
}

static int local_peer(void *comm, int peer) {
  const opal_proc_t *process = &ompi_comm_peer_lookup(comm, peer)->super;
  return process->proc_name.jobid == OMPI_PROC_MY_NAME->jobid &&
                 OPAL_PROC_ON_LOCAL_NODE(process->proc_flags)
             ? (int)process->proc_name.vpid
             : gpuccl_remote_peer;
}

/* In a node, ob1 reads all of a long message into a contiguous buffer, however short that is. It
 * takes care with a datatype that claims to have gaps. */
static void *guarded_type(void) {
  static ompi_datatype_t *type;
  if (type == NULL &&
      strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "ob1") == 0) {
    ompi_datatype_create_contiguous(gpuccl_guarded_bytes, MPI_BYTE, &type);
    ompi_datatype_commit(&type);
    type->super.flags &= ~(OPAL_DATATYPE_FLAG_CONTIGUOUS | OPAL_DATATYPE_FLAG_NO_GAPS);
  }
  return type;
}

static int post(const struct gpuccl_posting *posting, void **request) {
  static const mca_pml_base_send_mode_t modes[] = {
      [gpuccl_standard_send] = MCA_PML_BASE_SEND_STANDARD,
      [gpuccl_synchronous_send] = MCA_PML_BASE_SEND_SYNCHRONOUS,
      [gpuccl_buffered_send] = MCA_PML_BASE_SEND_BUFFERED,
      [gpuccl_ready_send] = MCA_PML_BASE_SEND_READY};
  ompi_request_t **made = (ompi_request_t **)request;
  ompi_message_t *matched = posting->matched;
  if (posting->mode != gpuccl_any_receive) {
    return gpuccl_pml_below.pml_isend(posting->data, posting->count, posting->type, posting->peer,
                                      posting->tag, modes[posting->mode], posting->comm, made);
  }
  return matched != NULL
             ? gpuccl_pml_below.pml_imrecv(posting->data, posting->count, posting->type, &matched,
                                           made)
             : gpuccl_pml_below.pml_irecv(posting->data, posting->count, posting->type,
                                          posting->peer, posting->tag, posting->comm, made);
}

static int notice(ompi_request_t *request) {
  gpuccl_p2p_notice(request->req_complete_cb_data,
                    request->req_status._cancelled ? 0 : request->req_status._ucount);
  return 0;
}

/* Not ompi_request_set_callback, with which two threads may both run the callback. */
static void watch(void *handle, struct gpuccl_p2p_message *message) {
  ompi_request_t *request = handle;
  request->req_complete_cb_data = message;
  opal_atomic_wmb();
  request->req_complete_cb = notice;
}

static struct gpuccl_outcome outcome_of(const ompi_status_public_t *status, int result) {
  const bool cancelled = status->_cancelled != 0;
  return (struct gpuccl_outcome){result, status->MPI_SOURCE, status->MPI_TAG, cancelled,
                                 cancelled ? 0 : status->_ucount};
}

static bool test(void *handle, struct gpuccl_outcome *outcome) {
  ompi_request_t *request = handle;
  if (!REQUEST_COMPLETE(request)) {
    return false;
  }
  opal_atomic_rmb();
  *outcome = outcome_of(&request->req_status, request->req_status.MPI_ERROR);
  return true;
}

/* pml ucx would keep the callback for the request's next use. */
static void release(void *handle) {
  ompi_request_t *request = handle;
  if (request->req_complete_cb != NULL) {
    request->req_complete_cb = NULL;
  }
  ompi_request_free(&request);
}

static void cancel(void *request) { ompi_request_cancel(request); }

static int probe(const struct gpuccl_posting *wanted, bool takes, struct gpuccl_probed *probed) {
  ompi_status_public_t status = ompi_status_empty;
  ompi_message_t *matched = NULL;
  int found = 0;
  const int result =
      takes ? gpuccl_pml_below.pml_improbe(wanted->peer, wanted->tag, wanted->comm, &found,
                                           &matched, &status)
            : gpuccl_pml_below.pml_iprobe(wanted->peer, wanted->tag, wanted->comm, &found, &status);
  *probed = (struct gpuccl_probed){found != 0, outcome_of(&status, result),
                                   found != 0 ? matched : NULL, NULL};
  return result;
}

const struct gpuccl_pml gpuccl_pml_services = {
    .first_offer_tag = gpuccl_first_offer_tag,
    .guarded_type = guarded_type,
    .post = post,
    .watch = watch,
    .test = test,
    .release = release,
    .cancel = cancel,
    .probe = probe,
    .local_peer = local_peer,
    .address_of = address_of,
    .complete = gpuccl_complete_p2p_request,
};
