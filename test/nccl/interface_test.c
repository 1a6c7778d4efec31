/* A program of NCCL's on the CPU back end. It does not use MPI, so its ranks meet through files.
 * usage: nccl-interface-test SCENARIO EMPTY_DIRECTORY */
#define _GNU_SOURCE
#include "api/gpuccl_cpu.h"
#include "api/nccl/interface.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;
static int size;
static void *stream;

static void expect(bool holds, const char *what, int line) {
  if (!holds) {
    fprintf(stderr, "rank %d, line %d: %s (%s)\n", rank, line, what, ncclGetLastError(NULL));
    exit(1);
  }
}
#define EXPECT(condition) expect(condition, #condition, __LINE__)
#define OK(call) EXPECT((call) == ncclSuccess)
#define FAILS(call, result, words)                                                                 \
  EXPECT((call) == (result) && strstr(ncclGetLastError(NULL), words) != NULL)
#define CONFIG(blocking, net)                                                                      \
  (&(ncclConfig_t){sizeof(ncclConfig_t), NCCL_API_MAGIC, 22809, blocking, {0}, net})

static void publish(const char *name, const void *data, size_t bytes) {
  char draft[64];
  snprintf(draft, sizeof draft, "%s.draft", name);
  FILE *file = fopen(draft, "w");
  EXPECT(file != NULL && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
  EXPECT(rename(draft, name) == 0);
}

static void await(const char *name, void *data, size_t bytes) {
  FILE *file = NULL;
  while ((file = fopen(name, "r")) == NULL) {
    usleep(1000);
  }
  EXPECT(fread(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

static ncclUniqueId id_from(int maker, const char *name) {
  ncclUniqueId id;
  if (rank == maker) {
    OK(ncclGetUniqueId(&id));
    publish(name, &id, sizeof id);
  }
  await(name, &id, sizeof id);
  return id;
}

static ncclComm_t everyone(const char *name) {
  ncclComm_t comm = NULL;
  OK(ncclCommInitRank(&comm, size, id_from(size - 1, name), rank));
  return comm;
}

static ncclResult_t state_of(ncclComm_t comm) {
  ncclResult_t state = ncclSuccess;
  OK(ncclCommGetAsyncError(comm, &state));
  return state;
}

static ncclResult_t state_after(ncclComm_t comm, ncclResult_t passing) {
  while (state_of(comm) == passing) {
    usleep(1000);
  }
  return state_of(comm);
}

static void finish(ncclComm_t comm) {
  gpuccl_cpu_stream_synchronize(stream);
  OK(state_of(comm));
}

/* Those are its members' ranks in the job, as digits. */
static void expect_members(ncclComm_t comm, const char *members) {
  int own = -1;
  int count = 0;
  char mine = (char)('0' + rank);
  char all[16] = "";
  OK(ncclCommUserRank(comm, &own));
  OK(ncclCommCount(comm, &count));
  OK(ncclAllGather(&mine, all, 1, ncclInt8, comm, stream));
  finish(comm);
  EXPECT(strcmp(all, members) == 0 && count == (int)strlen(members) && members[own] == mine);
}

static const size_t widths[ncclNumTypes] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

/* The value is small, positive and exact. Integers drop its fraction. */
static uint64_t encode(ncclDataType_t type, double value) {
  static const int fraction_bits[ncclNumTypes] = {[ncclFloat16] = 10, 23, 52, 7, 3, 2};
  const int fraction = fraction_bits[type];
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  const uint64_t bias = (1U << (8 * widths[type] - fraction - 2) % 32) - 1;
  return fraction == 0 ? (uint64_t)value : (bits >> (52 - fraction)) - ((1023 - bias) << fraction);
}

/* Four ranks give 1 and 2 in turn. The last operation doubles those of rank 0. */
static void check_reduction(ncclComm_t comm, ncclDataType_t type, ncclRedOp_t op) {
  enum { count = 1001 };
  static const double results[2][ncclNumOps + 1] = {{6, 4, 2, 1, 1.5, 7}, {6, 4, 2, 1, 1.5, 8}};
  char in[8 * count];
  char out[8 * count];
  const size_t width = widths[type];
  for (int i = 0; i < count; ++i) {
    memcpy(&in[i * width], &(uint64_t){encode(type, (rank + i) % 2 + 1)}, width);
  }
  ncclRedOp_t used = op;
  if (op == ncclNumOps) {
    uint64_t factor = encode(type, rank == 0 ? 2 : 1);
    OK(ncclRedOpCreatePreMulSum(&used, &factor, type, ncclScalarHostImmediate, comm));
  }
  OK(ncclAllReduce(in, out, count, type, used, comm, stream));
  OK(op == ncclNumOps ? ncclRedOpDestroy(used, comm) : ncclSuccess);
  finish(comm);
  for (int i = 0; i < count; ++i) {
    EXPECT(memcmp(&out[i * width], &(uint64_t){encode(type, results[i % 2][op])}, width) == 0);
  }
}

/* Element i of a rank's buffer starts as 10 i + its rank. */
static int *fill(int *buffer, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    buffer[i] = (int)(10 * i) + rank;
  }
  return buffer;
}

#define EXPECT_ELEMENTS(buffer, count, value)                                                      \
  finish(comm);                                                                                    \
  for (int i = 0; i < (count); ++i) {                                                              \
    EXPECT((buffer)[i] == (value));                                                                \
  }

enum placing { apart, in_place_everywhere, in_place_on_odd_ranks, placings };

static void check_collectives(ncclComm_t comm, int n, enum placing placing) {
  const bool in_place = placing == in_place_on_odd_ranks ? rank % 2 == 1 : placing != apart;
  const int all = 4 * n;
  const int root = 2;
  int *const a = malloc(all * sizeof(int));
  int *const b = in_place ? a : calloc(all, sizeof(int));
  int *const own_in_a = a + rank * n;
  int *const own_in_b = b + rank * n;
  OK(ncclAllReduce(fill(a, n), b, n, ncclInt32, ncclSum, comm, stream));
  EXPECT_ELEMENTS(b, n, 40 * i + 6)
  OK(ncclReduce(fill(a, n), rank == root ? b : NULL, n, ncclInt32, ncclMax, root, comm, stream));
  EXPECT_ELEMENTS(b, rank == root ? n : 0, 10 * i + 3)
  fill(a, n);
  OK(ncclBroadcast(rank == root ? a : NULL, b, n, ncclInt32, root, comm, stream));
  EXPECT_ELEMENTS(b, n, 10 * i + root)
  OK(ncclReduceScatter(fill(a, all), own_in_b, n, ncclInt32, ncclSum, comm, stream));
  EXPECT_ELEMENTS(own_in_b, n, 40 * (rank * n + i) + 6)
  EXPECT_ELEMENTS(a, rank * n, 10 * i + rank)
  OK(ncclAllGather(fill(own_in_a, n), b, n, ncclInt32, comm, stream));
  EXPECT_ELEMENTS(b, all, 10 * (i % n) + i / n)
  memset(b, 0, all * sizeof(int));
  OK(ncclGather(fill(own_in_a, n), rank == root ? b : NULL, n, ncclInt32, root, comm, stream));
  EXPECT_ELEMENTS(b, rank == root ? all : 0, 10 * (i % n) + i / n)
  fill(a, all);
  OK(ncclScatter(rank == root ? a : NULL, own_in_b, n, ncclInt32, root, comm, stream));
  EXPECT_ELEMENTS(own_in_b, n, 10 * (rank * n + i) + root)
  if (placing != in_place_on_odd_ranks) {
    OK(ncclAlltoAllConfig(fill(a, all), b, n, ncclInt32, comm, stream, NULL));
    EXPECT_ELEMENTS(b, all, 10 * (rank * n + i % n) + i / n)
  }

  /* This factor is read only when the call runs, so a graph sees it change. */
  int factor = 0;
  ncclRedOp_t scaled = 0;
  OK(ncclRedOpCreatePreMulSum(&scaled, &factor, ncclInt32, ncclScalarDevice, comm));
  gpuccl_cpu_begin_capture(stream);
  OK(ncclReduceScatter(a, own_in_b, n, ncclInt32, scaled, comm, stream));
  void *graph = gpuccl_cpu_end_capture(stream);
  OK(ncclRedOpDestroy(scaled, comm));
  for (factor = 2; factor <= 3; ++factor) {
    fill(a, all);
    gpuccl_cpu_graph_launch(graph, stream);
    EXPECT_ELEMENTS(own_in_b, n, factor * (40 * (rank * n + i) + 6))
  }
  gpuccl_cpu_graph_destroy(graph);
  free(a);
  free(in_place ? NULL : b);
}

static void check_groups(ncclComm_t comm) {
  enum { n = 100000 };
  static int out[n];
  static int in[n];
  const int left = (rank + 3) % 4;
  int total = 1;
  OK(ncclGroupStart());
  OK(ncclRecv(in, n, ncclInt32, left, comm, stream));
  OK(ncclGroupStart());
  OK(ncclSend(fill(out, n), n, ncclInt32, (rank + 1) % 4, comm, stream));
  OK(ncclGroupEnd());
  OK(ncclAllReduce(&total, &total, 1, ncclInt32, ncclSum, comm, stream));
  EXPECT_ELEMENTS(&total, 1, 1)
  OK(ncclGroupEnd());
  EXPECT_ELEMENTS(in, n, 10 * i + left)
  EXPECT(total == 4);

  OK(ncclGroupStart());
  OK(ncclAllReduce(&total, &total, 1, ncclInt32, ncclSum, comm, stream));
  FAILS(ncclSend(out, 1, ncclInt32, 4, comm, stream), ncclInvalidArgument, "other rank");
  EXPECT(ncclGroupEnd() == ncclInvalidArgument);
  EXPECT_ELEMENTS(&total, 1, 4)

  /* Each rank gets as many elements from each as its number. */
  const size_t own = rank;
  OK(ncclAllToAllv(out, (size_t[]){0, 1, 2, 3}, (size_t[]){0, 0, 0, 0}, in,
                   (size_t[]){own, own, own, own}, (size_t[]){0, own, 2 * own, 3 * own}, ncclInt32,
                   comm, stream));
  EXPECT_ELEMENTS(in, 4 * rank, 10 * (i % rank) + i / rank)
}

static void calls(void) {
  ncclComm_t comm = everyone("id");
  for (int type = 0; type < ncclNumTypes; ++type) {
    for (int op = 0; op <= ncclNumOps; ++op) {
      check_reduction(comm, type, op);
    }
  }
  /* An average of integers divides a sum that has wrapped, towards zero. */
  int8_t byte = rank == 0 ? 101 : 100;
  OK(ncclReduce(&byte, &byte, 1, ncclInt8, ncclAvg, 1, comm, stream));
  EXPECT_ELEMENTS(&byte, 1, rank == 1 ? (401 - 512) / 4 : 100 + (rank == 0))
  for (enum placing placing = apart; placing < placings; ++placing) {
    check_collectives(comm, 3, placing);
    check_collectives(comm, 300001, placing);
  }
  check_groups(comm);
  OK(ncclCommFinalize(comm));
  OK(ncclCommDestroy(comm));
}

/* Rank 0 only makes the first id, and rank 2 makes no call until that communicator has worked. */
static void subsets(void) {
  const ncclUniqueId id = id_from(0, "first");
  ncclComm_t comm = NULL;
  if (rank % 2 == 1) {
    OK(ncclCommInitRank(&comm, 2, id, rank == 3 ? 0 : 1));
    expect_members(comm, "31");
    OK(ncclCommDestroy(comm));
  }
  if (rank == 1) {
    publish("worked", "", 0);
  }
  await("worked", &comm, 0);

  /* Two at once, which the ranks start in different orders. */
  const ncclUniqueId ids[] = {id_from(1, "second"), id_from(2, "third"), id_from(3, "spare")};
  ncclComm_t both[2];
  OK(ncclGroupStart());
  for (int turn = rank; turn < rank + 2; ++turn) {
    OK(turn % 2 == 0 ? ncclCommInitRank(&both[0], 4, ids[0], rank)
                     : ncclCommInitRankScalable(&both[1], 4, 3 - rank, 2, &ids[1], NULL));
  }
  OK(ncclGroupEnd());
  expect_members(both[0], "0123");
  expect_members(both[1], "3210");

  OK(ncclCommSplit(both[1], rank / 2, 0, &comm, NULL));
  expect_members(comm, rank < 2 ? "10" : "32");
  OK(ncclCommSplit(both[0], rank == 0 ? NCCL_SPLIT_NOCOLOR : 7, rank % 3, &comm, NULL));
  EXPECT((comm == NULL) == (rank == 0));
  if (rank > 0) {
    expect_members(comm, "312");
    OK(ncclCommShrink(both[0], &(int){0}, 1, &comm, NULL, NCCL_SHRINK_ABORT));
    expect_members(comm, "123");
  }
}

static void nonblocking(void) {
  ncclUniqueId id = id_from(1, "slow");
  ncclComm_t comm = NULL;
  if (rank == 1) {
    await("polled", &comm, 0);
  }
  EXPECT(ncclCommInitRankConfig(&comm, 2, id, rank, CONFIG(0, NULL)) == ncclInProgress);
  if (rank == 0) {
    EXPECT(state_of(comm) == ncclInProgress);
    publish("polled", "", 0);
  }
  OK(state_after(comm, ncclInProgress));
  expect_members(comm, "01");

  id = id_from(1, "never");
  if (rank == 0) {
    EXPECT(ncclCommInitRankConfig(&comm, 2, id, 0, CONFIG(0, NULL)) == ncclInProgress);
    OK(ncclCommAbort(comm));
  }
  expect_members(everyone("after"), "01");
  if (rank == 1) {
    FAILS(ncclCommInitRank(&comm, 2, id, 1), ncclRemoteError, "rank 0 has aborted");
  }
}

static void failures(void) {
  int value = 1;
  ncclComm_t comm = everyone("aborted");
  if (rank == 0) {
    await("waiting", &value, 0);
    OK(ncclCommAbort(comm));
    FAILS(ncclBcast(&value, 1, ncclInt32, 0, comm, stream), ncclInvalidArgument, "aborted");
  } else {
    OK(ncclAllReduce(&value, &value, 1, ncclInt32, ncclSum, comm, stream));
    publish("waiting", "", 0);
    gpuccl_cpu_stream_synchronize(stream);
    FAILS(state_of(comm), ncclRemoteError, "rank 0 has aborted");
    OK(ncclCommAbort(comm));
  }

  comm = everyone("unlike");
  OK(ncclAllReduce(&value, &value, 1, ncclInt32, rank == 0 ? ncclSum : ncclMax, comm, stream));
  gpuccl_cpu_stream_synchronize(stream);
  FAILS(state_after(comm, ncclSuccess), ncclInvalidUsage, "allreduce");
  OK(ncclCommAbort(comm));

  ncclComm_t other = NULL;
  FAILS(ncclCommInitRank(&other, 2, id_from(0, "twice"), 0), ncclInvalidUsage, "both rank 0");
  ncclUniqueId id = id_from(0, "unused");
  FAILS(ncclCommInitRank(&other, 3, id, rank), ncclInvalidUsage, "this MPI job has 2");
  FAILS(ncclCommInitRank(&other, 2, id, 2), ncclInvalidArgument, "no rank 2 of 2");
  FAILS(ncclCommInitRankConfig(&other, 2, id, rank, CONFIG(1, "Pigeon")), ncclInvalidUsage,
        "Pigeon");
  FAILS(ncclCommInitRank(&other, 2, (ncclUniqueId){{1}}, rank), ncclInvalidArgument, "the id");
  FAILS(ncclCommInitAll(&other, 2, NULL), ncclInvalidUsage, "a process for each GPU");

  comm = everyone("sound");
  FAILS(ncclBcast(&value, 1, ncclInt32, 2, comm, stream), ncclInvalidArgument, "root");
  FAILS(ncclBcast(&value, 1, ncclNumTypes, 0, comm, stream), ncclInvalidArgument, "datatype");
  FAILS(ncclBcast(&value, -1, ncclInt8, 0, comm, stream), ncclInvalidArgument, "count");
  FAILS(ncclBcast(&value, 1, ncclInt8, 0, NULL, stream), ncclInvalidArgument, "null");
  FAILS(ncclAllReduce(&value, &value, 1, ncclInt32, 9, comm, stream), ncclInvalidArgument,
        "operation");
  FAILS(ncclGroupEnd(), ncclInvalidUsage, "ncclGroupStart");
  FAILS(ncclMemFree(&value), ncclInvalidArgument, "ncclMemAlloc");
  FAILS(ncclCommDeregister(comm, &value), ncclInvalidArgument, "registration");
  ncclResult_t (*const unserved)(ncclComm_t) = dlsym(RTLD_DEFAULT, "pncclDevCommCreate");
  FAILS(unserved(comm), ncclInvalidUsage, "does not serve the device API");
  expect_members(comm, "01");
}

static void killed(void) {
  ncclComm_t comm = everyone("id");
  expect_members(comm, "012");
  if (rank == 0) {
    raise(SIGKILL);
  }
  OK(ncclAllReduce(&size, &size, 1, ncclInt32, ncclMax, comm, stream));
  gpuccl_cpu_stream_synchronize(stream);
  FAILS(state_of(comm), ncclRemoteError, "is lost");
  ncclComm_t rest = NULL;
  OK(ncclCommShrink(comm, &(int){0}, 1, &rest, NULL, NCCL_SHRINK_ABORT));
  OK(ncclCommAbort(comm));
  expect_members(rest, "12");
}

/* The host cannot touch device memory, but a rank can send to itself. */
static void copy(const int *from, int *to, size_t count, ncclComm_t comm) {
  OK(ncclGroupStart());
  OK(ncclSend(from, count, ncclInt32, rank, comm, stream));
  OK(ncclRecv(to, count, ncclInt32, rank, comm, stream));
  OK(ncclGroupEnd());
}

#define MPI(name, ...) EXPECT(((int (*)())dlsym(RTLD_DEFAULT, "MPI_" #name))(__VA_ARGS__) == 0)

/* The kernels count these themselves. */
static unsigned long long calls_in_place(void) {
  enum { generic_class = 9 };
  static void *session;
  static void *handle;
  unsigned long long count = 0;
  if (session == NULL) {
    int index = 0;
    MPI(T_init_thread, 0, &(int){0});
    MPI(T_pvar_get_index, "coll_gpuccl_zero_copy_enqueues", generic_class, &index);
    MPI(T_pvar_session_create, &session);
    MPI(T_pvar_handle_alloc, session, index, NULL, &handle, &(int){0});
  }
  MPI(T_pvar_read, session, handle, &count);
  return count;
}

/* The ranks register at different times, and not equally often. */
static void registration(void) {
  enum { n = 1 << 21 };
  static int host[n];
  ncclComm_t comm = everyone("id");
  void *device = NULL;
  void *handles[2] = {NULL, NULL};
  OK(ncclMemAlloc(&device, sizeof host));
  for (int turn = 0; turn < 4; ++turn) {
    if (turn == rank) {
      OK(ncclCommRegister(comm, device, sizeof host, &handles[0]));
      OK(rank == 0 ? ncclCommWindowRegister(comm, device, 4096, &handles[1], 0) : ncclSuccess);
    } else if (turn == 3) {
      OK(ncclCommDeregister(comm, handles[0]));
      OK(ncclCommWindowDeregister(comm, handles[1]));
    }
    /* A busy peer may take a while to map it. */
    const unsigned long long before = calls_in_place();
    const bool registered = turn == 1 || turn == 2;
    do {
      copy(fill(host, n), device, n, comm);
      OK(ncclAllReduce(device, device, n, ncclInt32, ncclSum, comm, stream));
      copy(device, host, n, comm);
      EXPECT_ELEMENTS(host, n, 20 * i + 1)
    } while (registered && calls_in_place() == before);
    EXPECT(calls_in_place() == before + registered);
  }
  MPI(T_finalize);
  OK(ncclCommDestroy(comm));
  OK(ncclMemFree(device));
}

static void big_count(void) {
  const size_t count = ((size_t)1 << 31) + 3;
  ncclComm_t comm = everyone("id");
  char *bytes = calloc(count, 1);
  bytes[0] = bytes[count - 1] = (char)(rank + 1);
  OK(ncclReduce(bytes, bytes, count, ncclInt8, ncclSum, 0, comm, stream));
  finish(comm);
  EXPECT(rank > 0 || (bytes[0] == 3 && bytes[count - 1] == 3 && bytes[count - 2] == 0));
  free(bytes);
}

/* As Python does when it imports mpi4py late. */
static void late_mpi(void) {
  int (*const initialize)(int *, char ***) = dlsym(RTLD_DEFAULT, "MPI_Init");
  int (*const finalize)(void) = dlsym(RTLD_DEFAULT, "MPI_Finalize");
  EXPECT(initialize(NULL, NULL) == 0);
  ncclComm_t comm = everyone("id");
  expect_members(comm, "01");
  EXPECT(finalize() == 0);
  FAILS(ncclBcast(&rank, 1, ncclInt32, 0, comm, stream), ncclInvalidUsage, "finalized");
  OK(state_of(comm));
  OK(ncclCommDestroy(comm));
}

static void network(void) {
  ncclComm_t comm = NULL;
  OK(ncclCommInitRankConfig(&comm, 2, id_from(0, "id"), rank, CONFIG(1, "UCX")));
  expect_members(comm, "01");
}

static void no_launcher(void) {
  ncclUniqueId id;
  FAILS(ncclGetUniqueId(&id), ncclInvalidUsage, "mpirun -np N --mca coll gpuccl");
}

int main(int argc, char **argv) {
#define SCENARIO(function)                                                                         \
  { #function, function }
  const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {SCENARIO(calls),    SCENARIO(subsets),      SCENARIO(nonblocking),
                   SCENARIO(failures), SCENARIO(registration), SCENARIO(big_count),
                   SCENARIO(late_mpi), SCENARIO(network),      SCENARIO(no_launcher),
                   SCENARIO(killed)};
  EXPECT(argc == 3 && chdir(argv[2]) == 0);
  /* The library sets these, as torchrun would. */
  rank = getenv("RANK") != NULL ? atoi(getenv("RANK")) : 0;
  size = getenv("WORLD_SIZE") != NULL ? atoi(getenv("WORLD_SIZE")) : 1;
  stream = gpuccl_cpu_stream_create();
  for (size_t i = 0; i < sizeof scenarios / sizeof scenarios[0]; ++i) {
    if (strcmp(argv[1], scenarios[i].name) == 0) {
      scenarios[i].run();
      printf("rank %d has passed\n", rank);
      return 0;
    }
  }
  return 2;
}
