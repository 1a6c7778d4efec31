// The calls on streams. Each only puts its arguments as the engine wants them.
#include "api/gpuccl.h"
#include "api/nccl/communicator.hpp"
#include "api/nccl/group.hpp"

#include <cstring>

namespace gpuccl::nccl {
namespace {

constexpr std::array<size_t, ncclNumTypes> type_bytes{1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};

size_t bytes_of(ncclDataType_t type) {
  require(type >= 0 && type < ncclNumTypes, "that is no datatype");
  return type_bytes.at(type);
}

/// MPI must be running.
gpuccl_arguments buffer_of(const void *base, size_t count, ncclDataType_t type) {
  static const std::array<MPI_Datatype, ncclNumTypes> types{
      MPI_INT8_T,  MPI_UINT8_T,     MPI_INT32_T,        MPI_UINT32_T,
      MPI_INT64_T, MPI_UINT64_T,    GPUCCL_FLOAT16,     MPI_FLOAT,
      MPI_DOUBLE,  GPUCCL_BFLOAT16, GPUCCL_FLOAT8_E4M3, GPUCCL_FLOAT8_E5M2};
  require(count <= (size_t{1} << 56) / bytes_of(type), "the count is negative, or beyond memory");
  gpuccl_arguments buffer{};
  buffer.base = const_cast<void *>(base);
  buffer.count = static_cast<ptrdiff_t>(count);
  buffer.type = types.at(type);
  return buffer;
}

struct Arguments {
  const void *send;
  void *recv;
  size_t count;
  ncclDataType_t type;
  std::optional<ncclRedOp_t> op{};
  int root = 0;
};

/// NCCL says it by where the buffers lie. The engine takes a Reduce_scatter's as they are.
void mark_in_place(gpuccl_call &call, int rank, size_t block_bytes) {
  const auto is_own_block = [&](const gpuccl_arguments &one, const gpuccl_arguments &all) {
    return one.base != nullptr && reinterpret_cast<uintptr_t>(one.base) ==
                                      reinterpret_cast<uintptr_t>(all.base) + rank * block_bytes;
  };
  const bool same = call.send.base != nullptr && call.send.base == call.recv.base;
  const bool is_root = call.root == rank;
  const gpuccl_kind kind = call.kind;
  if (kind == gpuccl_scatter && is_root && is_own_block(call.recv, call.send)) {
    call.recv.base = MPI_IN_PLACE;
  } else if (kind == gpuccl_allgather || (kind == gpuccl_gather && is_root)
                 ? is_own_block(call.send, call.recv)
                 : same && (kind == gpuccl_allreduce || kind == gpuccl_alltoall ||
                            (kind == gpuccl_reduce && is_root))) {
    call.send.base = MPI_IN_PLACE;
  }
}

void enqueue(gpuccl_kind kind, const Arguments &given, ncclComm &comm, void *stream,
             const ncclCollConfig_t *config) {
  if (config != nullptr) {
    require(config->magic == NCCL_API_MAGIC, "the config lacks NCCL_COLLCONFIG_INITIALIZER");
    require(config->size < sizeof *config || config->launchCompletionEvent == nullptr,
            "gpuccl does not serve launchCompletionEvent", ncclInvalidUsage);
  }
  const auto in_use = comm.use();
  gpuccl_call call{};
  call.kind = kind;
  call.send = buffer_of(given.send, given.count, given.type);
  call.recv = buffer_of(given.recv, given.count, given.type);
  call.root = given.root;
  std::optional<gpuccl_factor> factor;
  if (const ncclRedOp_t op = given.op.value_or(ncclSum); op < 0 || op >= ncclNumOps) {
    const std::lock_guard lock(comm.mutex);
    const auto known = comm.ops.find(op);
    require(known != comm.ops.end(), "that is no operation of this communicator");
    require(known->second.type == given.type, "that operation was made for another datatype");
    factor = known->second.factor;
    call.op = GPUCCL_SUM;
  } else if (op == ncclAvg && given.type <= ncclUint64) {
    // NCCL divides a sum that has wrapped, where GPUCCL_AVG never overflows.
    factor = {nullptr, 0, static_cast<unsigned>(comm.world_ranks.size())};
    call.op = GPUCCL_SUM;
  } else if (given.op) {
    static const std::array ops{GPUCCL_SUM, GPUCCL_PROD, GPUCCL_MAX, GPUCCL_MIN, GPUCCL_AVG};
    call.op = ops.at(op);
  }
  if (given.count > 0) {
    mark_in_place(call, comm.rank, given.count * bytes_of(given.type));
    group.enter_engine();
    check(mca_coll_gpuccl_enqueue_as_given(comm.mpi, &call, factor ? &*factor : nullptr, stream));
  }
}

ncclResult_t post(bool sends, const Arguments &given, ncclComm_t comm, void *stream) {
  return guarded(sends ? "ncclSend" : "ncclRecv", [&] {
    const auto in_use = ncclComm::of(comm).use();
    require(given.root >= 0, "the peer is negative");
    gpuccl_p2p work{buffer_of(given.send, given.count, given.type), given.root, 0, sends};
    group.enter_engine();
    check(mca_coll_gpuccl_enqueue_p2p(comm->mpi, &work, stream));
  });
}

} // namespace
} // namespace gpuccl::nccl

using namespace gpuccl::nccl;

#define PASS_NO_MORE
#define PASS_OP op
#define PASS_ROOT std::nullopt, root
#define PASS_OP_AND_ROOT op, root
#define ENQUEUE(kind, more, config)                                                                \
  guarded(__func__, [&] {                                                                          \
    enqueue(gpuccl_##kind, {send, recv, count, type, PASS_##more}, ncclComm::of(comm), stream,     \
            config);                                                                               \
  })
#define DEFINE(name, kind, more)                                                                   \
  ncclResult_t name(GPUCCL_NCCL_PARAMETERS(more)) { return ENQUEUE(kind, more, nullptr); }         \
  ncclResult_t name##Config(GPUCCL_NCCL_PARAMETERS(more), const ncclCollConfig_t *config) {        \
    return ENQUEUE(kind, more, config);                                                            \
  }
GPUCCL_NCCL_COLLECTIVES(DEFINE)

ncclResult_t ncclAllToAll(GPUCCL_NCCL_PARAMETERS(NO_MORE)) {
  return ENQUEUE(alltoall, NO_MORE, nullptr);
}

ncclResult_t ncclBcast(void *buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       void *stream) {
  return ncclBroadcast(buffer, buffer, count, type, root, comm, stream);
}

ncclResult_t ncclAllToAllv(const void *send, const size_t *send_counts, const size_t *send_at,
                           void *recv, const size_t *recv_counts, const size_t *recv_at,
                           ncclDataType_t type, ncclComm_t comm, void *stream) {
  return guarded(__func__, [&] {
    const auto in_use = ncclComm::of(comm).use();
    gpuccl_call call{};
    call.kind = gpuccl_alltoallv;
    call.send = buffer_of(send == recv && send != nullptr ? MPI_IN_PLACE : send, 0, type);
    call.send.counts = {send_counts, true};
    call.send.displacements = {send_at, true};
    call.recv = buffer_of(recv, 0, type);
    call.recv.counts = {recv_counts, true};
    call.recv.displacements = {recv_at, true};
    group.enter_engine();
    check(mca_coll_gpuccl_enqueue_as_given(comm->mpi, &call, nullptr, stream));
  });
}

ncclResult_t ncclSend(const void *buffer, size_t count, ncclDataType_t type, int peer,
                      ncclComm_t comm, void *stream) {
  return post(true, {buffer, nullptr, count, type, {}, peer}, comm, stream);
}

ncclResult_t ncclRecv(void *buffer, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      void *stream) {
  return post(false, {buffer, nullptr, count, type, {}, peer}, comm, stream);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t *op, void *scalar, ncclDataType_t type,
                                      int residence, ncclComm_t comm) {
  return guarded(__func__, [&] {
    require(op != nullptr && scalar != nullptr, "a pointer is null");
    require(residence == ncclScalarDevice || residence == ncclScalarHostImmediate,
            "the scalar is neither on the device nor on the host");
    const size_t bytes = bytes_of(type);
    PreMulSum made{type, {scalar, 0, 0}};
    if (residence == ncclScalarHostImmediate) {
      std::memcpy(&made.factor.bits, std::exchange(made.factor.address, nullptr), bytes);
    }
    const std::lock_guard lock(ncclComm::of(comm).mutex);
    for (*op = ncclNumOps; !comm->ops.try_emplace(*op, made).second;) {
      ++*op;
    }
  });
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t op, ncclComm_t comm) {
  return guarded(__func__, [&] {
    const std::lock_guard lock(ncclComm::of(comm).mutex);
    require(comm->ops.erase(op) > 0, "that operation was not made for this communicator");
  });
}
