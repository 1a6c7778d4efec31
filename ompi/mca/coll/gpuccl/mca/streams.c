/* Takes the calls on streams of <gpuccl.h> to the engine, and their errors to MPI's handlers. */
#include "mca/arguments.h"
#include "mca/glue.h"
#include "mca/handles.h"

#include <pthread.h>

static int handled(MPI_Comm comm, int code) {
  if (code != MPI_SUCCESS) {
    PMPI_Comm_call_errhandler(comm != NULL && comm != MPI_COMM_NULL ? comm : MPI_COMM_WORLD, code);
  }
  return code;
}

static int refuse(MPI_Comm comm, int code, const char *reason) {
  gpuccl_start_if_off();
  gpuccl_refuse(comm != MPI_COMM_NULL ? comm : NULL, code, reason);
  return handled(comm, code);
}

/* Null unless gpuccl is on. The blocking slots may be lent to han while another thread asks. */
static gpuccl_module_t *module_of(MPI_Comm comm) {
  return comm != NULL && comm != MPI_COMM_NULL && comm->c_coll != NULL &&
                 comm->c_coll->coll_iallreduce == gpuccl_entries.coll_iallreduce
             ? (gpuccl_module_t *)comm->c_coll->coll_iallreduce_module
             : NULL;
}

static int refuse_communicator(MPI_Comm comm) {
  return comm == NULL || comm == MPI_COMM_NULL
             ? refuse(comm, MPI_ERR_COMM, "the communicator is null")
             : refuse(comm, MPI_ERR_UNSUPPORTED_OPERATION,
                      "gpuccl is off. Its streams and memory need mpirun --mca coll gpuccl");
}

/* Attributes are deleted while a communicator still works, and those of MPI_COMM_SELF while all do.
 */
static int leave(MPI_Comm comm, int key, void *shared, void *extra) {
  gpuccl_leave_streams(comm != MPI_COMM_SELF ? shared : NULL);
  return MPI_SUCCESS;
}

static void ask_for_notice(gpuccl_module_t *module) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  static int key = MPI_KEYVAL_INVALID;
  pthread_mutex_lock(&mutex);
  if (key == MPI_KEYVAL_INVALID) {
    PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &key, NULL);
    PMPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  }
  if (!module->uses_streams && module->comm != MPI_COMM_SELF && module->comm != MPI_COMM_WORLD) {
    PMPI_Comm_set_attr(module->comm, key, &module->shared);
  }
  module->uses_streams = true;
  pthread_mutex_unlock(&mutex);
}

static struct gpuccl_communicator *for_streams(gpuccl_module_t *module) {
  if (!module->uses_streams) {
    ask_for_notice(module);
  }
  return &module->shared;
}

static int enqueue(gpuccl_module_t *module, const struct gpuccl_call *given,
                   const struct gpuccl_factor *factor, void *stream) {
  const struct gpuccl_call barrier = {.kind = gpuccl_allreduce,
                                      .send = EVEN(NULL, 1, MPI_BYTE),
                                      .recv = EVEN(NULL, 1, MPI_BYTE),
                                      .op = MPI_BOR};
  struct gpuccl_call call = given != NULL ? *given : barrier;
  call.form = gpuccl_enqueued;
  gpuccl_number_call(&module->shared, &call, false);
  return handled(module->comm,
                 gpuccl_enqueue_call(for_streams(module), &call, given == NULL, factor, stream));
}

static int check_call(MPI_Comm comm, const struct gpuccl_call *call) {
  if (module_of(comm) == NULL) {
    return refuse_communicator(comm);
  }
  char reason[gpuccl_reason_capacity];
  const int code = call != NULL ? gpuccl_check_call(comm, call, reason) : MPI_SUCCESS;
  return code != MPI_SUCCESS ? refuse(comm, code, reason) : code;
}

int mca_coll_gpuccl_enqueue_as_given(MPI_Comm comm, const struct gpuccl_call *call,
                                     const struct gpuccl_factor *factor, void *stream) {
  const int code = check_call(comm, call);
  return code != MPI_SUCCESS ? code : enqueue(module_of(comm), call, factor, stream);
}

int mca_coll_gpuccl_enqueue(MPI_Comm comm, struct gpuccl_call *call, void *stream) {
  if (call == NULL) {
    return mca_coll_gpuccl_enqueue_as_given(comm, NULL, NULL, stream);
  }
  const int code = check_call(comm, call);
  if (code != MPI_SUCCESS) {
    return code;
  }
  gpuccl_module_t *module = module_of(comm);
  const int rank = module->shared.rank;
  if (call->kind == gpuccl_reduce_scatter) {
    call->recv.count = gpuccl_number(call->send.counts, rank);
  }
  /* NCCL's way to say it. */
  if (call->send.base == call->recv.base && call->send.base != NULL && !OMPI_COMM_IS_INTER(comm) &&
      (call->kind == gpuccl_reduce ? call->root == rank
                                   : call->op != NULL || call->kind == gpuccl_alltoall)) {
    call->send.base = MPI_IN_PLACE;
  }
  return enqueue(module, call, NULL, stream);
}

int mca_coll_gpuccl_connect(MPI_Comm comm) {
  gpuccl_module_t *module = module_of(comm);
  return module == NULL ? refuse_communicator(comm)
                        : handled(comm, gpuccl_connect_streams(for_streams(module)));
}

int mca_coll_gpuccl_enqueue_p2p(MPI_Comm comm, struct gpuccl_p2p *work, void *stream) {
  gpuccl_module_t *module = module_of(comm);
  if (module == NULL) {
    return refuse_communicator(comm);
  }
  char reason[gpuccl_reason_capacity];
  const int code = gpuccl_check_p2p(comm, work, reason);
  return code != MPI_SUCCESS ? refuse(comm, code, reason)
                             : handled(comm, gpuccl_enqueue_p2p(for_streams(module), work, stream));
}

int mca_coll_gpuccl_enqueue_request(MPI_Request request, void *stream) {
  /* The barrier of a single rank, or a call with no data. */
  if (request != NULL && request->req_persistent && request->req_type == OMPI_REQUEST_NOOP) {
    return MPI_SUCCESS;
  }
  if (request == NULL || !request->req_persistent || request->req_type != OMPI_REQUEST_COLL ||
      (request->req_state != OMPI_REQUEST_INACTIVE && !REQUEST_COMPLETE(request))) {
    return refuse(NULL, MPI_ERR_REQUEST,
                  "only an inactive persistent collective can start on a stream");
  }
  gpuccl_module_t *module = module_of(request->req_mpi_object.comm);
  if (module == NULL) {
    return refuse_communicator(request->req_mpi_object.comm);
  }
  /* The only one that is not gpuccl's own is a barrier. */
  const struct gpuccl_call *call = gpuccl_call_of_request(request);
  return call != NULL && call->key == 0 ? MPI_SUCCESS : enqueue(module, call, NULL, stream);
}

int mca_coll_gpuccl_group_start(void) {
  if (module_of(MPI_COMM_WORLD) == NULL) {
    return refuse_communicator(MPI_COMM_WORLD);
  }
  gpuccl_open_group();
  return MPI_SUCCESS;
}

int mca_coll_gpuccl_group_end(void) {
  if (module_of(MPI_COMM_WORLD) == NULL) {
    return refuse_communicator(MPI_COMM_WORLD);
  }
  void *first = NULL;
  const int code = gpuccl_close_group(&first);
  ompi_communicator_t *comm = first;
  handled(comm, code);
  if (comm != NULL) {
    OBJ_RELEASE(comm);
  }
  return code;
}

void mca_coll_gpuccl_group_cancel(void) { gpuccl_cancel_group(); }

int mca_coll_gpuccl_abort(MPI_Comm comm) {
  gpuccl_module_t *module = module_of(comm);
  if (module == NULL) {
    return refuse_communicator(comm);
  }
  gpuccl_abort(&module->shared);
  return MPI_SUCCESS;
}

int mca_coll_gpuccl_async_error(MPI_Comm comm, int *error) {
  gpuccl_module_t *module = module_of(comm);
  if (module == NULL) {
    return refuse_communicator(comm);
  }
  *error = gpuccl_async_error(&module->shared);
  return MPI_SUCCESS;
}

/* For the calls that map memory. Returns MPI's code. */
static int check_mapping(MPI_Comm comm, MPI_Aint size, const char *function) {
  char reason[gpuccl_reason_capacity];
  if (module_of(comm) == NULL) {
    return refuse_communicator(comm);
  }
  if (OMPI_COMM_IS_INTER(comm)) {
    snprintf(reason, sizeof reason, "%s does not take an intercommunicator", function);
    return refuse(comm, MPI_ERR_COMM, reason);
  }
  snprintf(reason, sizeof reason, "the size for %s is negative", function);
  return size < 0 ? refuse(comm, MPI_ERR_ARG, reason) : MPI_SUCCESS;
}

int mca_coll_gpuccl_alloc_mem(MPI_Aint size, MPI_Comm comm, void **memory) {
  const int code = check_mapping(comm, size, "gpuccl_alloc_mem");
  return code != MPI_SUCCESS
             ? code
             : handled(comm, gpuccl_allocate_region(&module_of(comm)->shared, size, memory));
}

int mca_coll_gpuccl_register(void *memory, MPI_Aint size, MPI_Comm comm) {
  const int code = check_mapping(comm, size, "gpuccl_register");
  return code != MPI_SUCCESS
             ? code
             : handled(comm, gpuccl_add_region(&module_of(comm)->shared, memory, size));
}

int mca_coll_gpuccl_offer(void *memory, size_t size, MPI_Comm comm) {
  return module_of(comm) == NULL ? refuse_communicator(comm)
                                 : handled(comm, gpuccl_offer_region(memory, size));
}

int mca_coll_gpuccl_free_mem(void *memory) {
  return module_of(MPI_COMM_WORLD) == NULL ? refuse_communicator(MPI_COMM_WORLD)
                                           : handled(NULL, gpuccl_free_region(memory));
}

int mca_coll_gpuccl_deregister(void *memory) {
  return module_of(MPI_COMM_WORLD) == NULL ? refuse_communicator(MPI_COMM_WORLD)
                                           : handled(NULL, gpuccl_remove_region(memory));
}
