/* gpuccl's own messages, over Open MPI's point-to-point.
 *
 * A rank that never came to a call may free the communicator while a message for it is on its way.
 * Open MPI would give that message to the next communicator with the same number, and can crash on
 * it. So they travel on MPI_COMM_WORLD, under tags that belong to that number. A sender that has
 * given up keeps its communicator, so the two ranks never share that number again. */
#include "mca/glue.h"

#include "ompi/mca/pml/pml.h"

struct address {
  ompi_communicator_t *comm;
  int peer;
  int tag;
};

int gpuccl_world_rank_of(const gpuccl_module_t *module, int rank) {
  return module->world_tags != 0
             ? (int)ompi_group_get_proc_name(module->comm->c_remote_group, rank).vpid
             : -1;
}

static struct address address_of(struct gpuccl_communicator *shared,
                                 const struct gpuccl_message *message) {
  const int peer = message->peer == gpuccl_any_peer ? MPI_ANY_SOURCE
                                                    : gpuccl_rank_in_whole(shared, message->peer);
  if (shared == NULL) {
    return (struct address){MPI_COMM_WORLD, peer, gpuccl_first_call_tag + message->tag};
  }
  const gpuccl_module_t *module = gpuccl_module_of(shared);
  if (message->tag < 0) {
    return (struct address){module->comm, peer, message->tag};
  }
  const int own = message->tag + (int)shared->tag_set * gpuccl_own_tags;
  if (module->world_tags != 0) {
    return (struct address){MPI_COMM_WORLD, gpuccl_world_rank_of(module, peer),
                            module->world_tags + own};
  }
  /* Beside a guest, the stock components have all the nonblocking tags. */
  return (struct address){module->comm, peer,
                          own == gpuccl_blocking_tag ? MCA_COLL_BASE_TAG_ALLREDUCE
                                                     : gpuccl_first_call_tag + own};
}

int gpuccl_send(struct gpuccl_communicator *shared, const struct gpuccl_message *message,
                void **request) {
  const struct address to = address_of(shared, message);
  return MCA_PML_CALL(isend(
      message->data, message->count, message->type != NULL ? message->type : MPI_BYTE, to.peer,
      to.tag, message->synchronous ? MCA_PML_BASE_SEND_SYNCHRONOUS : MCA_PML_BASE_SEND_STANDARD,
      to.comm, (ompi_request_t **)request));
}

int gpuccl_receive(struct gpuccl_communicator *shared, const struct gpuccl_message *message,
                   void **request) {
  const struct address from = address_of(shared, message);
  return MCA_PML_CALL(irecv(message->data, message->count,
                            message->type != NULL ? message->type : MPI_BYTE, from.peer, from.tag,
                            from.comm, (ompi_request_t **)request));
}

/* Not ompi_request_test, which would run progress from within progress. */
bool gpuccl_request_finished(void *handle, struct gpuccl_status *status) {
  ompi_request_t *request = handle;
  if (!REQUEST_COMPLETE(request)) {
    return false;
  }
  opal_atomic_rmb();
  *status = (struct gpuccl_status){request->req_status.MPI_ERROR, request->req_status.MPI_SOURCE,
                                   request->req_status._ucount};
  return true;
}

void gpuccl_free_request(void *handle) {
  ompi_request_t *request = handle;
  ompi_request_free(&request);
}

void gpuccl_cancel_request(void *request) {
  ompi_request_cancel(request);
  gpuccl_free_request(request);
}
