/* All that the C glue and the C++ engine know of each other. Results are Open MPI's return codes,
 * with zero for success, and no exception crosses. */
#ifndef GPUCCL_ENGINE_BRIDGE_H
#define GPUCCL_ENGINE_BRIDGE_H

#include "kernels/reduction_ids.h"
#include "plan/schedule/kinds.h"

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct gpuccl_node;
struct gpuccl_operation;

enum gpuccl_form { gpuccl_blocking, gpuccl_nonblocking, gpuccl_persistent, gpuccl_enqueued };

/* An array of ints, or if it is `wide`, of numbers as long as an address. */
struct gpuccl_numbers {
  const void *values;
  bool wide;
};

static inline ptrdiff_t gpuccl_number(struct gpuccl_numbers numbers, int index) {
  return numbers.wide ? ((const ptrdiff_t *)numbers.values)[index]
                      : ((const int *)numbers.values)[index];
}

/* One buffer's arguments, as the program gave them. Those that the call lacks are zero. */
struct gpuccl_arguments {
  void *base;
  ptrdiff_t count;
  struct gpuccl_numbers counts;
  struct gpuccl_numbers displacements;
  void *type;
  void *const *types;
};

struct gpuccl_call {
  enum gpuccl_kind kind;
  enum gpuccl_form form;
  struct gpuccl_arguments send;
  struct gpuccl_arguments recv;
  int root;
  void *op;
  /* Unless it blocks: the same on all ranks, negative, and no other pending call's. */
  int tag;
  /* Likewise names it, but comes round less soon. Zero if it blocks, or moves no data. */
  unsigned key;
  /* Open MPI makes it for itself, at a moment that may differ among the ranks. */
  bool internal;
  /* It is a part of another MPI call, such as MPI_Comm_split. */
  bool unreported;
};

/* Parts that can have the same two ranks need tags apart. */
enum gpuccl_tag_set {
  gpuccl_tags_of_whole,
  gpuccl_tags_of_gpus,
  gpuccl_tags_of_node,
  gpuccl_tag_sets
};

struct gpuccl_communicator {
  int rank;
  int size;
  /* Zero for an intracommunicator. */
  int remote_size;
  /* The engine's, from the first use. */
  struct gpuccl_node *node;
  /* Open MPI's object, and its number, which is the same on all its ranks unless it is from a
   * Session. */
  void *handle;
  unsigned id;
  /* Only the engine uses this. */
  bool quarantined;
  /* For a part that the engine has made of a communicator: that one, the part's ranks in it, and
   * which of its sets of tags the part has. */
  struct gpuccl_communicator *whole;
  const int *ranks;
  enum gpuccl_tag_set tag_set;
};

/* The program knows only these. */
static inline int gpuccl_rank_in_whole(const struct gpuccl_communicator *communicator, int rank) {
  return communicator && communicator->whole ? communicator->ranks[rank] : rank;
}

/* The other way, for a part. Negative if it lacks that rank. */
static inline int gpuccl_rank_in_part(const struct gpuccl_communicator *part, int rank) {
  int place = part->size - 1;
  while (place >= 0 && part->ranks[place] != rank) {
    --place;
  }
  return place;
}

/* A send or a receive on a stream. */
struct gpuccl_p2p {
  struct gpuccl_arguments buffer;
  /* Negative for MPI_PROC_NULL. */
  int peer;
  /* -1 for any. */
  int tag;
  bool sends;
};

/* What a rank's operands are multiplied by before they are reduced. */
struct gpuccl_factor {
  /* An element that is read when the call runs. If this is null, the element starts `bits`. */
  void *address;
  unsigned long long bits;
  /* Unless this is zero, the result, which is of integers, is divided by it instead. */
  unsigned divisor;
};

struct gpuccl_type {
  size_t size;
  ptrdiff_t extent;
  /* Of the lowest byte, from the element's address. */
  ptrdiff_t lowest;
  /* From there to the end of the highest. */
  ptrdiff_t span;
  /* One element is one piece of memory. */
  bool solid;
  /* Its handle never comes to mean another type. */
  bool predefined;
  /* Open MPI 5.0 packs REAL*16 as a long double, and so loses 6 of its bytes. */
  bool packs_wrongly;
};

/* Messages of gpuccl's own have a pending call's tag, or one of these. */
enum {
  gpuccl_blocking_tag,
  gpuccl_set_up_tag,
  gpuccl_packet_tag,
  gpuccl_bulk_tag,
  gpuccl_connect_tag,
  gpuccl_stream_connect_tag,
  gpuccl_pair_tag,
  gpuccl_self_tag,
  gpuccl_host_task_tag,
  gpuccl_report_tag,
  gpuccl_own_tags
};
enum { gpuccl_any_peer = -1 };

struct gpuccl_message {
  void *data;
  size_t count;
  /* Null for bytes. */
  void *type;
  int peer;
  int tag;
  /* A send ends only once it has been matched. */
  bool synchronous;
};

struct gpuccl_status {
  int result;
  /* Of a receive. */
  int source;
  size_t bytes;
};

enum gpuccl_error {
  gpuccl_bad_parameter,
  gpuccl_bad_operation,
  gpuccl_bad_buffer,
  gpuccl_mismatch,
  gpuccl_truncated,
  gpuccl_no_memory,
  gpuccl_failure,
  /* Another rank, or the way to it, has failed. */
  gpuccl_remote
};

/* What the engine needs of Open MPI. */
struct gpuccl_host {
  int world_rank;
  int world_size;
  /* Among the job's ranks on this node. */
  int local_rank;
  int local_size;
  /* Another thread may use Open MPI while the program does. */
  bool threads;
  /* gpuccl is off, and gets only the calls that use an operation of <gpuccl.h>. */
  bool guest;
  /* Rank 0 has asked for the report, and gets the other ranks' in MPI_Finalize. */
  bool job_reports;

  /* Its point-to-point takes device memory, and hands that to the NIC as it is. */
  bool takes_cuda_memory;
  bool takes_rocm_memory;
  bool pml_is_direct;
  const void *in_place;
  /* MPI_BYTE and MPI_UINT64_T. */
  void *byte_type;
  void *word_type;
  /* What the root of an intercommunicator passes as root. Its group passes other negatives. */
  int own_root;

  int (*error_code)(enum gpuccl_error error);
  void (*stop_job)(void);
  /* Prints an "error" or a "warning". */
  void (*say)(const char *topic, const char *text);
  void (*progress)(void);

  void (*describe_type)(void *type, struct gpuccl_type *description);
  /* Gives the pieces of `count` elements in order, as offsets from the first one's address. */
  void (*visit_pieces)(void *type, size_t count,
                       void (*visit)(void *context, ptrdiff_t offset, size_t bytes), void *context);
  void (*copy_elements)(const void *from, void *to, size_t count, void *type);
  /* Between elements in host memory and the first of their bytes in a row. */
  void (*pack)(const void *elements, size_t count, void *type, void *packed, size_t bytes);
  void (*unpack)(void *elements, size_t count, void *type, const void *packed, size_t bytes);
  /* One pointer that stays with the datatype, and goes to gpuccl_free_type_note() with it. */
  void *(*type_note)(void *type);
  void (*set_type_note)(void *type, void *note);
  /* Keeps a datatype, an operation or a communicator alive after the program has freed it. */
  void (*retain)(void *object);
  void (*release)(void *object);
  enum gpuccl_element (*element_of)(void *type);
  enum gpuccl_operator (*operator_of)(void *op);
  /* Whether it is one of <gpuccl.h>, whose datatype Open MPI does not check. */
  bool (*is_own_op)(void *op);
  /* False for bytes, characters and truth values. */
  bool (*is_number)(void *type);

  /* Of a communicator's handle. */
  const char *(*name_of)(void *handle);
  bool (*on_one_node)(struct gpuccl_communicator *communicator);
  bool (*in_one_job)(struct gpuccl_communicator *communicator);
  bool (*errors_are_fatal)(struct gpuccl_communicator *communicator);
  /* Here and for messages, no communicator means MPI_COMM_WORLD. */
  const char *(*host_of)(struct gpuccl_communicator *communicator, int rank);
  /* Negative unless its number names it on MPI_COMM_WORLD. */
  int (*world_rank_of)(struct gpuccl_communicator *communicator, int rank);
  /* False if the communicator's info lacks that key. */
  bool (*info_of)(struct gpuccl_communicator *communicator, const char *key, char *value,
                  size_t capacity);
  void (*count_neighbors)(struct gpuccl_communicator *communicator, int *sources, int *targets);
  /* Returns whether the topology is Cartesian. */
  bool (*list_neighbors)(struct gpuccl_communicator *communicator, int *sources, int *targets);

  /* Sets the tag and the key of a call that does not block. */
  void (*number_call)(struct gpuccl_communicator *communicator, struct gpuccl_call *call,
                      bool is_empty);
  /* The component below: its blocking function, or with a request its nonblocking one. */
  int (*call_stock)(struct gpuccl_communicator *communicator, const struct gpuccl_call *call,
                    void **request);
  int (*send)(struct gpuccl_communicator *communicator, const struct gpuccl_message *message,
              void **request);
  int (*receive)(struct gpuccl_communicator *communicator, const struct gpuccl_message *message,
                 void **request);
  bool (*request_finished)(void *request, struct gpuccl_status *status);
  void (*free_request)(void *request);
  /* And frees it. */
  void (*cancel_request)(void *request);
  /* Completes the request that the program holds. */
  void (*complete)(void *request, int result);
};

struct gpuccl_parameter {
  const char *name;
  const char *default_value;
  /* Open MPI's: 1 for every user, 9 for developers. */
  int level;
  const char *help;
  /* Open MPI keeps this up to date. */
  char *value;
};

/* Ends with an entry that has no name. */
struct gpuccl_parameter *gpuccl_parameters(void);
/* A bad value counts as on, so that gpuccl_open() gets to report it. */
bool gpuccl_parameter_is_on(const char *name);

/* Whether a thread of gpuccl's own will use the point-to-point, in a job of that size. */
bool gpuccl_needs_threads(int ranks, int local_ranks);

int gpuccl_open(const struct gpuccl_host *host);
/* For the start of MPI_Finalize, if the job reports. */
void gpuccl_exchange_reports(void);
/* Comes first, while Open MPI's point-to-point still works. */
void gpuccl_hang_up(void);
void gpuccl_close(void);

enum { gpuccl_path_capacity = 96 };
/* Describes the way that this process's last collective took. */
void gpuccl_last_path(char text[gpuccl_path_capacity]);
/* And the machine that its last plan was made for. */
void gpuccl_last_plan(char text[gpuccl_path_capacity]);

/* The text of its last error. It lasts until this thread asks again. */
const char *gpuccl_error_text(void);

enum gpuccl_counter {
  gpuccl_launches,
  gpuccl_network_bytes,
  gpuccl_network_peers,
  gpuccl_rounds_in_place
};
unsigned long long gpuccl_count(enum gpuccl_counter counter);

/* What an MPI_User_function does, on host memory. False if the pair has no such arithmetic. */
bool gpuccl_combine(enum gpuccl_element element, enum gpuccl_operator op, const void *left,
                    void *right, size_t bytes);

void gpuccl_free_type_note(void *note);
void gpuccl_forget(struct gpuccl_communicator *communicator);
int gpuccl_run(struct gpuccl_communicator *communicator, const struct gpuccl_call *call);

/* For nonblocking and persistent calls. No operation comes back if a nonblocking call is the stock
 * component's as it stands. */
int gpuccl_prepare(struct gpuccl_communicator *communicator, struct gpuccl_call *call,
                   struct gpuccl_operation **operation);
/* The request that gpuccl_progress() completes. */
void gpuccl_set_request(struct gpuccl_operation *operation, void *request);
/* Those that start together can share a launch. An error completes the request. The list is
 * used up. */
void gpuccl_start(struct gpuccl_operation **operations, size_t count);
void gpuccl_discard(struct gpuccl_operation *operation);
int gpuccl_progress(void);
const struct gpuccl_call *gpuccl_call_of(const struct gpuccl_operation *operation);

/* Streams. A barrier is an Allreduce of one byte, for which the engine finds the buffers.
 * Beyond MPI, a Bcast's root may have a second buffer to receive in, the result of a
 * Reduce_scatter_block may lie over the rank's own block, and an even reduction of contiguous
 * numbers may have a factor. */
int gpuccl_enqueue_call(struct gpuccl_communicator *communicator, const struct gpuccl_call *call,
                        bool is_barrier, const struct gpuccl_factor *factor, void *stream);
/* Does what the first collective on a stream would wait for, on this thread's GPU. */
int gpuccl_connect_streams(struct gpuccl_communicator *communicator);
int gpuccl_enqueue_p2p(struct gpuccl_communicator *communicator, const struct gpuccl_p2p *work,
                       void *stream);
/* Says why a call is refused, which also spoils this thread's group. The handle is its
 * communicator's, or null. */
void gpuccl_refuse(void *handle, int code, const char *text);
void gpuccl_open_group(void);
void gpuccl_cancel_group(void);
/* After an error, `first` is a retained communicator of the group, if it has one. */
int gpuccl_close_group(void **first);
void gpuccl_abort(struct gpuccl_communicator *communicator);
int gpuccl_async_error(struct gpuccl_communicator *communicator);
/* While it still works. Waits for its calls. With none, for those of all. */
void gpuccl_leave_streams(struct gpuccl_communicator *communicator);
int gpuccl_allocate_region(struct gpuccl_communicator *communicator, size_t bytes, void **memory);
int gpuccl_add_region(struct gpuccl_communicator *communicator, void *memory, size_t bytes);
/* Registers memory with no call on other ranks. Its removal does not wait for the GPU. */
int gpuccl_offer_region(void *memory, size_t bytes);
/* The first is for allocated memory, and the second for registered. */
int gpuccl_free_region(void *memory);
int gpuccl_remove_region(void *memory);

#ifdef __cplusplus
}
#endif

#endif
