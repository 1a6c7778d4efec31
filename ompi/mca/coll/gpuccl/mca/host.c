/* Open MPI's services, as the engine wants them. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/coll_tags.h"
#include "ompi/mca/pml/pml.h"
#include "ompi/mca/topo/base/base.h"
#include "opal/runtime/opal_progress.h"
#include "opal/util/show_help.h"

#include <stdio.h>
#include <stdlib.h>

/* Printed here: mpirun would show only the first text of a topic, and sometimes garbles that. */
void gpuccl_say(const char *topic, const char *text) {
  char *message =
      opal_show_help_string("help-mpi-coll-gpuccl.txt", topic, false, (int)OMPI_PROC_MY_NAME->vpid,
                            ompi_process_info.nodename, text);
  fputs(message != NULL ? message : text, stderr);
  free(message);
}

static bool on_one_node(struct gpuccl_communicator *shared) {
  ompi_group_t *group = gpuccl_module_of(shared)->comm->c_local_group;
  return !ompi_group_have_remote_peers(group) && gpuccl_runs_in_all(group);
}

static void count_neighbors(struct gpuccl_communicator *shared, int *sources, int *targets) {
  mca_topo_base_neighbor_count(gpuccl_module_of(shared)->comm, sources, targets);
}

static bool list_neighbors(struct gpuccl_communicator *shared, int *sources, int *targets) {
  ompi_communicator_t *comm = gpuccl_module_of(shared)->comm;
  mca_topo_base_module_t *topology = comm->c_topo;
  int in = 0;
  int out = 0;
  count_neighbors(shared, &in, &out);
  if (OMPI_COMM_IS_DIST_GRAPH(comm)) {
    for (int i = 0; i < in; ++i) {
      sources[i] = topology->mtc.dist_graph->in[i];
    }
    for (int i = 0; i < out; ++i) {
      targets[i] = topology->mtc.dist_graph->out[i];
    }
    return false;
  }
  if (OMPI_COMM_IS_GRAPH(comm)) {
    topology->topo.graph.graph_neighbors(comm, shared->rank, in, sources);
  }
  for (int i = 0; OMPI_COMM_IS_CART(comm) && i < in; i += 2) {
    topology->topo.cart.cart_shift(comm, i / 2, 1, &sources[i], &sources[i + 1]);
  }
  for (int i = 0; i < out; ++i) {
    targets[i] = sources[i];
  }
  return OMPI_COMM_IS_CART(comm);
}

static void retain(void *object) { OBJ_RETAIN((opal_object_t *)object); }

static void release(void *handle) {
  opal_object_t *object = handle;
  OBJ_RELEASE(object);
}

static bool is_own_op(void *op) { return gpuccl_own_operator_of(op) != GPUCCL_OPERATOR_NONE; }

/* Set-up has the tag just above those that Open MPI uses. */
static int tag_of(const struct gpuccl_message *message) {
  return message->tag == gpuccl_set_up_tag     ? MCA_COLL_BASE_TAG_ALLGATHER + 1
         : message->tag == gpuccl_blocking_tag ? MCA_COLL_BASE_TAG_ALLREDUCE
                                               : message->tag;
}

static int send_message(struct gpuccl_communicator *shared, const struct gpuccl_message *message,
                        void **request) {
  return MCA_PML_CALL(isend(message->data, message->count,
                            message->type != NULL ? message->type : MPI_BYTE, message->peer,
                            tag_of(message), MCA_PML_BASE_SEND_STANDARD,
                            gpuccl_module_of(shared)->comm, (ompi_request_t **)request));
}

static int receive_message(struct gpuccl_communicator *shared, const struct gpuccl_message *message,
                           void **request) {
  return MCA_PML_CALL(irecv(
      message->data, message->count, message->type != NULL ? message->type : MPI_BYTE,
      message->peer, tag_of(message), gpuccl_module_of(shared)->comm, (ompi_request_t **)request));
}

/* Not ompi_request_test, which would run progress from within progress. */
static bool request_finished(void *handle, int *result) {
  ompi_request_t *request = handle;
  if (!REQUEST_COMPLETE(request)) {
    return false;
  }
  opal_atomic_rmb();
  *result = request->req_status.MPI_ERROR;
  return true;
}

static void free_request(void *handle) {
  ompi_request_t *request = handle;
  ompi_request_free(&request);
}

struct gpuccl_host gpuccl_make_host(bool guest) {
  return (struct gpuccl_host){
      .world_rank = (int)OMPI_PROC_MY_NAME->vpid,
      .world_size = (int)ompi_process_info.num_procs,
      .guest = guest,
      .in_place = MPI_IN_PLACE,
      .own_root = MPI_ROOT,
      .error_codes = {[gpuccl_bad_parameter] = MPI_ERR_ARG,
                      [gpuccl_bad_operation] = MPI_ERR_OP,
                      [gpuccl_mismatch] = MPI_ERR_NOT_SAME,
                      [gpuccl_no_memory] = MPI_ERR_NO_MEM,
                      [gpuccl_failure] = MPI_ERR_OTHER},
      .say = gpuccl_say,
      .progress = opal_progress,
      .describe_type = gpuccl_describe_type,
      .visit_pieces = gpuccl_visit_pieces,
      .copy_elements = gpuccl_copy_elements,
      .type_note = gpuccl_type_note,
      .set_type_note = gpuccl_set_type_note,
      .retain = retain,
      .release = release,
      .element_of = gpuccl_element_of,
      .operator_of = gpuccl_operator_of,
      .is_own_op = is_own_op,
      .on_one_node = on_one_node,
      .count_neighbors = count_neighbors,
      .list_neighbors = list_neighbors,
      .call_stock = gpuccl_call_stock,
      .send = send_message,
      .receive = receive_message,
      .request_finished = request_finished,
      .free_request = free_request,
      .complete = gpuccl_complete,
  };
}
