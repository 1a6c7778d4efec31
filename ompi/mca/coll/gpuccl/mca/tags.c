/* gpuccl gives out a communicator's nonblocking tags, in the order of the program's calls. libnbc
 * would take one when it is called, which may be later on some ranks. */
#include "mca/glue.h"

#include "ompi/mca/coll/base/coll_base_util.h"
#include "ompi/mca/pml/pml.h"

/* Beyond its limit, the point-to-point may take a negative tag for one of the program's. */
static int lowest_tag(void) {
  return -mca_pml.pml_max_tag > MCA_COLL_BASE_TAG_NONBLOCKING_END
             ? -mca_pml.pml_max_tag
             : MCA_COLL_BASE_TAG_NONBLOCKING_END;
}

/* The upper half are for calls, and the lower for other communicators' messages. */
static unsigned half_of_tags(void) { return (gpuccl_first_call_tag - lowest_tag()) / 2; }

int gpuccl_find_world_tags(ompi_communicator_t *comm) {
  const unsigned number = gpuccl_number_of(comm);
  const bool fits = number < half_of_tags() / gpuccl_communicator_tags &&
                    gpuccl_has_one_number(comm) && MPI_COMM_WORLD->c_coll != NULL &&
                    gpuccl_is_one_job(comm->c_local_group) &&
                    gpuccl_is_one_job(comm->c_remote_group);
  return fits ? lowest_tag() + (int)number * gpuccl_communicator_tags : 0;
}

static int tag_at(enum gpuccl_sequence sequence, unsigned index) {
  const unsigned tags = half_of_tags() / gpuccl_sequences;
  return gpuccl_first_call_tag - (int)(index % tags * gpuccl_sequences + sequence);
}

int gpuccl_take_tag(gpuccl_module_t *module, enum gpuccl_sequence sequence) {
  return tag_at(sequence, module->calls[sequence]++);
}

static enum gpuccl_sequence sequence_of(const gpuccl_module_t *module,
                                        const struct gpuccl_call *call) {
  const enum gpuccl_kind kind = call->kind;
  if (call->internal) {
    return kind == gpuccl_allreduce ? gpuccl_internal_allreduces
           : kind == gpuccl_bcast   ? gpuccl_internal_bcasts
                                    : gpuccl_other_internal_calls;
  }
  if (module->rooted_calls != NULL && call->form != gpuccl_enqueued) {
    if (kind == gpuccl_bcast || kind == gpuccl_scatter || kind == gpuccl_scatterv) {
      return gpuccl_calls_from_root;
    }
    if (kind == gpuccl_reduce || kind == gpuccl_gather || kind == gpuccl_gatherv) {
      return gpuccl_calls_to_root;
    }
  }
  return call->form == gpuccl_enqueued     ? gpuccl_enqueued_calls
         : call->form == gpuccl_persistent ? gpuccl_persistent_calls
                                           : gpuccl_nonblocking_calls;
}

static atomic_uint *counter_of(gpuccl_module_t *module, enum gpuccl_sequence sequence, int root) {
  if (sequence < gpuccl_calls_from_root) {
    return &module->calls[sequence];
  }
  const size_t pair = root == MPI_ROOT ? module->shared.remote_size : root;
  return &module->rooted_calls[2 * pair + sequence - gpuccl_calls_from_root];
}

/* Open MPI's bindings drop an empty call on the ranks whose count is zero, so none may count it. */
void gpuccl_number_call(struct gpuccl_communicator *shared, struct gpuccl_call *call,
                        bool is_empty) {
  gpuccl_module_t *module = gpuccl_module_of(shared);
  if (module->guest) {
    call->tag = ompi_coll_base_nbc_reserve_tags(module->comm, 1);
  } else if (!is_empty) {
    const enum gpuccl_sequence sequence = sequence_of(module, call);
    const unsigned index = (*counter_of(module, sequence, call->root))++;
    /* A persistent call may outlast any number of others, so those have keys apart. */
    const unsigned half = 1U << 31;
    call->tag = tag_at(sequence, index);
    call->key = 1 + index % (half - 2) + (sequence == gpuccl_persistent_calls ? half : 0);
  }
}
