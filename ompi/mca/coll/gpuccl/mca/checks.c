/* The arguments of calls on streams, which do not pass through Open MPI's bindings. */
#include "mca/glue.h"

#include "ompi/mca/pml/pml.h"

#include <stdio.h>

static int refuse(int code, char *reason, const char *text) {
  snprintf(reason, gpuccl_reason_capacity, "%s", text);
  return code;
}

static int check_type(ompi_datatype_t *type, char *reason) {
  return type == NULL || type == MPI_DATATYPE_NULL || !ompi_datatype_is_committed(type)
             ? refuse(MPI_ERR_TYPE, reason, "a datatype is null or not committed")
             : MPI_SUCCESS;
}

/* It has an array of counts if `blocks` is not zero. */
static int check_buffer(const struct gpuccl_arguments *buffer, int blocks, bool displaced,
                        char *reason) {
  if (blocks > 0 &&
      (buffer->counts.values == NULL || (displaced && buffer->displacements.values == NULL))) {
    return refuse(MPI_ERR_ARG, reason, "an array of counts or displacements is null");
  }
  bool negative = buffer->count < 0;
  for (int block = 0; block < blocks; ++block) {
    negative |= gpuccl_number(buffer->counts, block) < 0;
  }
  return negative ? refuse(MPI_ERR_COUNT, reason, "a count is negative")
                  : check_type(buffer->type, reason);
}

static int check_op(const struct gpuccl_call *call, char *reason) {
  if (call->op == NULL || call->op == MPI_OP_NULL) {
    return refuse(MPI_ERR_OP, reason, "the operation is null");
  }
  char *text = NULL;
  int code = check_type(call->recv.type, reason);
  if (code == MPI_SUCCESS && !ompi_op_is_valid(call->op, call->recv.type, &text, "on a stream")) {
    code =
        refuse(MPI_ERR_OP, reason, text != NULL ? text : "the operation does not fit the datatype");
    free(text);
  }
  return code;
}

int gpuccl_check_call(ompi_communicator_t *comm, const struct gpuccl_call *call, char *reason) {
  const enum gpuccl_kind kind = call->kind;
  const bool inter = OMPI_COMM_IS_INTER(comm);
  const int peers = inter ? ompi_comm_remote_size(comm) : ompi_comm_size(comm);
  const bool from_root = kind == gpuccl_bcast || kind == gpuccl_scatter;
  const bool to_root = kind == gpuccl_reduce || kind == gpuccl_gather;
  const bool is_root = call->root == (inter ? MPI_ROOT : ompi_comm_rank(comm));
  const bool is_other = call->root >= 0 && call->root < peers;
  if ((from_root || to_root) && !is_root && !is_other && !(inter && call->root == MPI_PROC_NULL)) {
    return refuse(MPI_ERR_ROOT, reason, "the root is not a rank of the communicator");
  }
  const bool sends = from_root ? is_root : !to_root || is_other;
  const bool receives = to_root ? is_root : !from_root || is_other;
  const bool in_send = sends && call->send.base == MPI_IN_PLACE;
  const bool in_recv = receives && call->recv.base == MPI_IN_PLACE;
  if ((in_send && (inter || from_root || !receives)) ||
      (in_recv && (kind != gpuccl_scatter || !is_root))) {
    return refuse(MPI_ERR_ARG, reason, "MPI_IN_PLACE cannot stand there");
  }
  const bool scatters = kind == gpuccl_reduce_scatter;
  int code = scatters || kind == gpuccl_reduce_scatter_block || kind == gpuccl_reduce ||
                     kind == gpuccl_allreduce
                 ? check_op(call, reason)
                 : MPI_SUCCESS;
  const int counts = kind == gpuccl_alltoallv ? peers : 0;
  if (code == MPI_SUCCESS && sends && (!in_send || scatters)) {
    code = check_buffer(&call->send, scatters ? ompi_comm_size(comm) : counts, !scatters, reason);
  }
  return code == MPI_SUCCESS && receives && !in_recv
             ? check_buffer(&call->recv, counts, true, reason)
             : code;
}

int gpuccl_check_p2p(ompi_communicator_t *comm, const struct gpuccl_p2p *work, char *reason) {
  if (work->peer == MPI_ANY_SOURCE && !work->sends) {
    return refuse(MPI_ERR_RANK, reason, "a receive on a stream cannot have MPI_ANY_SOURCE");
  }
  if (work->peer != MPI_PROC_NULL && ompi_comm_peer_invalid(comm, work->peer)) {
    return refuse(MPI_ERR_RANK, reason, "the other rank is not one of the communicator");
  }
  if ((work->tag < 0 || work->tag > mca_pml.pml_max_tag) &&
      (work->sends || work->tag != MPI_ANY_TAG)) {
    return refuse(MPI_ERR_TAG, reason, "the tag is negative or above MPI_TAG_UB");
  }
  return check_buffer(&work->buffer, 0, false, reason);
}
