/* Open MPI's services, as the engine wants them. */
#include "mca/glue.h"
#include "mca/handles.h"

#include "ompi/mca/pml/base/base.h"
#include "ompi/mca/topo/base/base.h"
#include "ompi/runtime/mpiruntime.h"
#include "opal/runtime/opal_params.h"
#include "opal/runtime/opal_progress.h"

#include <mpi-ext.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Not by opal_show_help: mpirun would show only the first text of a topic, and Open MPI 6 reads no
 * help files. */
void gpuccl_say(const char *topic, const char *text) {
  fprintf(stderr, "gpuccl %s (rank %d on %s): %s.\n", topic, (int)OMPI_PROC_MY_NAME->vpid,
          ompi_process_info.nodename, text);
}

static const char *name_of(void *handle) { return ((ompi_communicator_t *)handle)->c_name; }

static bool on_one_node(struct gpuccl_communicator *shared) {
  ompi_group_t *group = gpuccl_module_of(shared)->comm->c_local_group;
  return !ompi_group_have_remote_peers(group) && gpuccl_runs_in_all(group);
}

static ompi_communicator_t *comm_of(struct gpuccl_communicator *shared) {
  return shared != NULL ? gpuccl_module_of(shared)->comm : MPI_COMM_WORLD;
}

/* Messages between nodes need MPI_COMM_WORLD, which a program with only sessions lacks. */
static bool in_one_job(struct gpuccl_communicator *shared) {
  return MPI_COMM_WORLD->c_coll != NULL && gpuccl_is_one_job(comm_of(shared)->c_local_group);
}

static bool errors_are_fatal(struct gpuccl_communicator *shared) {
  return comm_of(shared)->error_handler == MPI_ERRORS_ARE_FATAL;
}

static const char *host_of(struct gpuccl_communicator *shared, int rank) {
  return opal_get_proc_hostname(
      &ompi_comm_peer_lookup(comm_of(shared), gpuccl_rank_in_whole(shared, rank))->super);
}

static int world_rank_of(struct gpuccl_communicator *shared, int rank) {
  return gpuccl_world_rank_of(gpuccl_module_of(shared), rank);
}

static bool info_of(struct gpuccl_communicator *shared, const char *key, char *value,
                    size_t capacity) {
  opal_info_t *info = comm_of(shared)->super.s_info;
  return info != NULL && gpuccl_read_info(info, key, value, capacity);
}

static int remote_error;

static void add_remote_error(void) {
  PMPI_Add_error_class(&remote_error);
  PMPI_Add_error_string(remote_error,
                        "GPUCCL_ERR_REMOTE: another rank or the way to it has failed");
}

int mca_coll_gpuccl_remote_error(void) {
  static pthread_once_t added = PTHREAD_ONCE_INIT;
  pthread_once(&added, add_remote_error);
  return remote_error;
}

const char *mca_coll_gpuccl_last_error(void) { return gpuccl_error_text(); }

static int error_code(enum gpuccl_error error) {
  switch (error) {
  case gpuccl_bad_parameter: return MPI_ERR_ARG;
  case gpuccl_bad_operation: return MPI_ERR_OP;
  case gpuccl_bad_buffer: return MPI_ERR_BUFFER;
  case gpuccl_truncated: return MPI_ERR_TRUNCATE;
  case gpuccl_mismatch: return MPI_ERR_NOT_SAME;
  case gpuccl_no_memory: return MPI_ERR_NO_MEM;
  case gpuccl_remote: return mca_coll_gpuccl_remote_error();
  default: return MPI_ERR_OTHER;
  }
}

void gpuccl_stop_job(void) { ompi_rte_abort(1, NULL); }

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

static void progress(void) { opal_progress(); }

static void retain(void *object) { OBJ_RETAIN((opal_object_t *)object); }

static void release(void *handle) {
  opal_object_t *object = handle;
  OBJ_RELEASE(object);
}

static bool is_own_op(void *op) { return gpuccl_own_operator_of(op) != GPUCCL_OPERATOR_NONE; }

static bool takes_cuda_memory(void) {
#if OMPI_MAJOR_VERSION < 5
  return opal_built_with_cuda_support && opal_cuda_support;
#elif defined(OMPI_HAVE_MPI_EXT_CUDA)
  return MPIX_Query_cuda_support() != 0;
#else
  return false;
#endif
}

static bool takes_rocm_memory(void) {
#if defined(OMPI_HAVE_MPI_EXT_ROCM)
  return MPIX_Query_rocm_support() != 0;
#else
  return false;
#endif
}

/* cm is the way to libfabric and PSM2. The others may well copy, and more slowly than the kernels.
 */
static bool pml_is_direct(void) {
  return (takes_cuda_memory() || takes_rocm_memory()) &&
         strcmp(mca_pml_base_selected_component.pmlm_version.mca_component_name, "cm") == 0;
}

struct gpuccl_host gpuccl_make_host(bool guest) {
  return (struct gpuccl_host){
      .world_rank = (int)OMPI_PROC_MY_NAME->vpid,
      .world_size = (int)ompi_process_info.num_procs,
      .local_rank = ompi_process_info.my_local_rank,
      .local_size = ompi_process_info.num_local_peers + 1,
      .threads = ompi_mpi_thread_multiple,
      .guest = guest,
      .job_reports = !guest && gpuccl_job_reports(),
      .takes_cuda_memory = takes_cuda_memory(),
      .takes_rocm_memory = takes_rocm_memory(),
      .pml_is_direct = pml_is_direct(),
      .in_place = MPI_IN_PLACE,
      .byte_type = MPI_BYTE,
      .word_type = MPI_UINT64_T,
      .own_root = MPI_ROOT,
      .error_code = error_code,
      .stop_job = gpuccl_stop_job,
      .say = gpuccl_say,
      .progress = progress,
      .describe_type = gpuccl_describe_type,
      .visit_pieces = gpuccl_visit_pieces,
      .copy_elements = gpuccl_copy_elements,
      .pack = gpuccl_pack,
      .unpack = gpuccl_unpack,
      .type_note = gpuccl_type_note,
      .set_type_note = gpuccl_set_type_note,
      .retain = retain,
      .release = release,
      .element_of = gpuccl_element_of,
      .operator_of = gpuccl_operator_of,
      .is_own_op = is_own_op,
      .is_number = gpuccl_is_number,
      .name_of = name_of,
      .on_one_node = on_one_node,
      .in_one_job = in_one_job,
      .errors_are_fatal = errors_are_fatal,
      .host_of = host_of,
      .world_rank_of = world_rank_of,
      .info_of = info_of,
      .count_neighbors = count_neighbors,
      .list_neighbors = list_neighbors,
      .number_call = gpuccl_number_call,
      .call_stock = gpuccl_call_stock,
      .send = gpuccl_send,
      .receive = gpuccl_receive,
      .request_finished = gpuccl_request_finished,
      .free_request = gpuccl_free_request,
      .cancel_request = gpuccl_cancel_request,
      .complete = gpuccl_complete,
  };
}
