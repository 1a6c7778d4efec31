/* What mca/pml.c and the engine know of each other, for MPI's own sends and receives. */
#ifndef GPUCCL_P2P_BRIDGE_H
#define GPUCCL_P2P_BRIDGE_H

#include "core/bridge.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The engine's message has the room for the request that the program holds, so that the two take
 * one allocation. */
struct gpuccl_p2p_message {
  union {
    char bytes[320];
    max_align_t alignment;
  } request;
};

enum gpuccl_p2p_mode {
  gpuccl_standard_send,
  gpuccl_synchronous_send,
  gpuccl_buffered_send,
  gpuccl_ready_send,
  gpuccl_any_receive
};

enum {
  gpuccl_any_tag = -1,
  gpuccl_remote_peer = -2,
  gpuccl_offer_tags = 1024,
  gpuccl_guarded_bytes = 1024
};

/* A send or a receive, as the PML takes it. */
struct gpuccl_posting {
  void *data;
  size_t count;
  void *type;
  void *comm;
  int peer;
  int tag;
  enum gpuccl_p2p_mode mode;
  /* For a matched receive: the PML's message, or else the engine's. */
  void *matched;
  void *peeked;
};

struct gpuccl_outcome {
  int result;
  int source;
  int tag;
  bool cancelled;
  size_t bytes;
};

/* What a probe has found. A matched one has also taken one of these two. */
struct gpuccl_probed {
  bool found;
  struct gpuccl_outcome outcome;
  void *matched;
  void *peeked;
};

/* Open MPI's own point-to-point, beneath gpuccl. */
struct gpuccl_pml {
  /* It has one tag for each offer, from this one up. */
  int first_offer_tag;
  /* A row of gpuccl_guarded_bytes, which no long message overruns. Null if bytes will do. */
  void *(*guarded_type)(void);
  int (*post)(const struct gpuccl_posting *posting, void **request);
  /* Has its completion call gpuccl_p2p_notice(). Another thread that is completing it may miss
   * that. */
  void (*watch)(void *request, struct gpuccl_p2p_message *message);
  bool (*test)(void *request, struct gpuccl_outcome *outcome);
  void (*release)(void *request);
  void (*cancel)(void *request);
  int (*probe)(const struct gpuccl_posting *wanted, bool takes, struct gpuccl_probed *probed);
  /* Its rank in MPI_COMM_WORLD, or gpuccl_remote_peer unless it is of this job and node. */
  int (*local_peer)(void *comm, int peer);
  /* What that rank got from gpuccl_p2p_announce(). */
  bool (*address_of)(int world_rank, void *address, size_t bytes);
  /* Completes the request that the program holds. */
  void (*complete)(struct gpuccl_p2p_message *message, const struct gpuccl_outcome *outcome);
};

/* Comes before gpuccl_open(). Gives what the node's other ranks need to reach this one. */
const void *gpuccl_p2p_announce(size_t *bytes);
/* False if coll_gpuccl_p2p is 0. */
bool gpuccl_p2p_open(const struct gpuccl_pml *pml);

/* What to do with a call. With no message, it goes to the PML as it stands. */
struct gpuccl_p2p_route {
  struct gpuccl_p2p_message *message;
  /* Call gpuccl_p2p_end_unwatched() once that receive or probe can match nothing more. */
  bool unwatched;
};

int gpuccl_p2p_prepare(const struct gpuccl_posting *posting, enum gpuccl_form form,
                       struct gpuccl_p2p_route *route);
void gpuccl_p2p_end_unwatched(void);
/* Those that start together share a launch. An error completes the request. */
void gpuccl_p2p_start(struct gpuccl_p2p_message *const *messages, size_t count, bool blocks);
void gpuccl_p2p_notice(struct gpuccl_p2p_message *message, size_t bytes);
void gpuccl_p2p_cancel(struct gpuccl_p2p_message *message);
void gpuccl_p2p_discard(struct gpuccl_p2p_message *message);

/* Whether that probe must be the engine's. If not, the route says whether it is unwatched. */
bool gpuccl_p2p_takes_probe(const struct gpuccl_posting *wanted, struct gpuccl_p2p_route *route);
int gpuccl_p2p_probe(const struct gpuccl_posting *wanted, bool takes, struct gpuccl_probed *probed);

/* Whether gpuccl serves sends on the memory of that back end, such as "cuda". */
bool gpuccl_p2p_serves(const char *backend);
/* Whether it serves that buffer. */
bool gpuccl_p2p_is_on_device(const void *data, size_t count, void *type);

#ifdef __cplusplus
}
#endif

#endif
