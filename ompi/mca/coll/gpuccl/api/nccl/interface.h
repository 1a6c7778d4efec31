/* The part of NCCL's and RCCL's binary interface that gpuccl serves. Programs keep their own
 * <nccl.h> or <rccl.h>, so this is not installed. A stream is a hipStream_t or a cudaStream_t. */
#ifndef GPUCCL_API_NCCL_INTERFACE_H
#define GPUCCL_API_NCCL_INTERFACE_H

#include <limits.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ncclComm *ncclComm_t;
typedef struct {
  char internal[128];
} ncclUniqueId;

/* Programs may pass any number for these three, which an enumeration could not hold. */
typedef int ncclResult_t;
typedef int ncclDataType_t;
typedef int ncclRedOp_t;

enum {
  ncclSuccess,
  ncclUnhandledCudaError,
  ncclSystemError,
  ncclInternalError,
  ncclInvalidArgument,
  ncclInvalidUsage,
  ncclRemoteError,
  ncclInProgress,
  ncclTimeout
};
enum {
  ncclInt8,
  ncclUint8,
  ncclInt32,
  ncclUint32,
  ncclInt64,
  ncclUint64,
  ncclFloat16,
  ncclFloat32,
  ncclFloat64,
  ncclBfloat16,
  ncclFloat8e4m3,
  ncclFloat8e5m2,
  ncclNumTypes
};
enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps };
enum { ncclScalarDevice, ncclScalarHostImmediate };

#define NCCL_API_MAGIC 0xcafebeefU
#define NCCL_CONFIG_UNDEF_INT INT_MIN
#define NCCL_SPLIT_NOCOLOR (-1)
#define NCCL_SHRINK_ABORT 1

/* Both only grow at their ends, and `size` says how much of them the program has. */
typedef struct {
  size_t size;
  unsigned magic;
  unsigned version;
  int blocking;
  int unread[3];
  const char *netName;
} ncclConfig_t;

typedef struct {
  size_t size;
  unsigned magic;
  unsigned version;
  char unread[48];
  void *launchCompletionEvent;
} ncclCollConfig_t;

#pragma GCC visibility push(default)

ncclResult_t ncclGetVersion(int *version);
const char *ncclGetErrorString(ncclResult_t result);
const char *ncclGetLastError(ncclComm_t comm);

ncclResult_t ncclGetUniqueId(ncclUniqueId *id);
ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    const ncclConfig_t *config);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *made, int size, int rank, int id_count,
                                      const ncclUniqueId *ids, const ncclConfig_t *config);
ncclResult_t ncclCommInitAll(ncclComm_t *made, int count, const int *devices);
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *made,
                           const ncclConfig_t *config);
ncclResult_t ncclCommShrink(ncclComm_t comm, const int *excluded, int count, ncclComm_t *made,
                            const ncclConfig_t *config, int flags);

ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error);
ncclResult_t ncclCommCount(ncclComm_t comm, int *size);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device);

ncclResult_t ncclMemAlloc(void **memory, size_t bytes);
ncclResult_t ncclMemFree(void *memory);
ncclResult_t ncclCommRegister(ncclComm_t comm, void *memory, size_t bytes, void **handle);
ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *memory, size_t bytes, void **window,
                                    int flags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, void *window);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, void *window, void **memory);

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      int residence, ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm);

ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);

/* Calls X with each collective's name, its kind in the engine, and the parameters that it has
 * between its datatype and its communicator. Each has a second form, with a configuration. */
#define GPUCCL_NCCL_NO_MORE
#define GPUCCL_NCCL_OP ncclRedOp_t op,
#define GPUCCL_NCCL_ROOT int root,
#define GPUCCL_NCCL_OP_AND_ROOT ncclRedOp_t op, int root,
#define GPUCCL_NCCL_COLLECTIVES(X)                                                                 \
  X(ncclAllReduce, allreduce, OP)                                                                  \
  X(ncclReduceScatter, reduce_scatter_block, OP)                                                   \
  X(ncclReduce, reduce, OP_AND_ROOT)                                                               \
  X(ncclBroadcast, bcast, ROOT)                                                                    \
  X(ncclGather, gather, ROOT)                                                                      \
  X(ncclScatter, scatter, ROOT)                                                                    \
  X(ncclAllGather, allgather, NO_MORE)                                                             \
  X(ncclAlltoAll, alltoall, NO_MORE)
#define GPUCCL_NCCL_PARAMETERS(more)                                                               \
  const void *send, void *recv, size_t count, ncclDataType_t type,                                 \
      GPUCCL_NCCL_##more ncclComm_t comm, void *stream
#define GPUCCL_NCCL_DECLARE(name, kind, more)                                                      \
  ncclResult_t name(GPUCCL_NCCL_PARAMETERS(more));                                                 \
  ncclResult_t name##Config(GPUCCL_NCCL_PARAMETERS(more), const ncclCollConfig_t *config);
GPUCCL_NCCL_COLLECTIVES(GPUCCL_NCCL_DECLARE)

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       void *stream);
ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, void *stream);
ncclResult_t ncclRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      void *stream);

/* RCCL's own. */
ncclResult_t ncclAllToAll(GPUCCL_NCCL_PARAMETERS(NO_MORE));
ncclResult_t ncclAllToAllv(const void *send, const size_t *send_counts, const size_t *send_at,
                           void *recv, const size_t *recv_counts, const size_t *recv_at,
                           ncclDataType_t type, ncclComm_t comm, void *stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
