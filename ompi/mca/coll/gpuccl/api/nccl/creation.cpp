// The calls that make ids and communicators. Each comes down to one rendezvous.
#include "api/nccl/communicator.hpp"
#include "api/nccl/group.hpp"
#include "api/nccl/startup.hpp"

#include <cstring>
#include <random>
#include <span>

namespace gpuccl::nccl {
namespace {

std::string transport_named(const char *name) {
  for (const auto &[theirs, own] : {std::pair{"Socket", "pml"}, {"IB", "verbs"}, {"UCX", "ucx"}}) {
    if (strcasecmp(name, theirs) == 0 || strcasecmp(name, own) == 0) {
      return own;
    }
  }
  throw Error(ncclInvalidUsage, "there is no network \"" + std::string(name) +
                                    "\". gpuccl has IB (verbs), UCX, and Socket (pml)");
}

// As in NCCL, the environment overrides the program.
Options options_of(const ncclConfig_t *config, const Options &inherited) {
  Options options = config != nullptr ? Options{} : inherited;
  const char *net = std::getenv("NCCL_NET");
  if (config != nullptr) {
    require(config->magic == NCCL_API_MAGIC, "the config lacks NCCL_CONFIG_INITIALIZER");
    require(config->blocking == 0 || config->blocking == 1 ||
                config->blocking == NCCL_CONFIG_UNDEF_INT,
            "the config's blocking is neither 0 nor 1");
    options.blocking = config->blocking != 0;
    net = net == nullptr && config->size >= sizeof *config ? config->netName : net;
  }
  if (const char *blocking = std::getenv("NCCL_COMM_BLOCKING")) {
    options.blocking = std::strcmp(blocking, "0") != 0;
  }
  options.net = net != nullptr && *net != '\0' ? transport_named(net) : options.net;
  return options;
}

/// The handle is there at once, so that another thread can abort it.
ncclResult_t make(ncclComm_t *made, ncclComm &comm, int root, const Join &join, bool waits) {
  *made = join.color != NCCL_SPLIT_NOCOLOR ? &comm : nullptr;
  comm.start(root, join);
  return group.finish([&comm, waits, has_handle = *made != nullptr] {
    if (waits) {
      comm.wait();
    }
    return waits || !has_handle ? ncclSuccess : ncclInProgress;
  });
}

ncclResult_t initialize(ncclComm_t *made, int size, const ncclUniqueId &given, int rank,
                        const ncclConfig_t *config) {
  require(made != nullptr, "the pointer is null");
  *made = nullptr;
  if (rank < 0 || rank >= size) {
    throw Error(ncclInvalidArgument,
                "there is no rank " + std::to_string(rank) + " of " + std::to_string(size));
  }
  const Options options = options_of(config, {});
  world_rank(); // Throws outside a job.
  Id id{};
  std::memcpy(&id, &given, sizeof id);
  require(id.magic == Id::own_magic, "the id is not from gpuccl's ncclGetUniqueId");
  require(id.job == job_id(), "the id is from another MPI job", ncclInvalidUsage);
  start_mpi();
  return make(made, *new ncclComm(options, current_gpu(), id.nonce), id.root,
              {id.nonce, size, rank, 0, rank}, options.blocking);
}

/// Needs nothing of the parent's connections, so it works after a failure too.
ncclResult_t derive(ncclComm &parent, uint64_t kind, int root, Join join, ncclComm_t *made,
                    const ncclConfig_t *config) {
  const Options options = options_of(config, parent.options);
  world_rank(); // Throws if MPI has ended.
  std::mt19937_64 mix(parent.nonce ^ kind);
  join.nonce = mix();
  join.rank = parent.rank;
  mix.seed(join.nonce + join.color);
  return make(made, *new ncclComm(options, parent.gpu, mix()), parent.world_ranks[root], join,
              options.blocking || parent.options.blocking);
}

} // namespace
} // namespace gpuccl::nccl

using namespace gpuccl::nccl;

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  return guarded(__func__, [&] {
    require(id != nullptr, "the pointer is null");
    std::random_device random;
    const Id own{Id::own_magic, job_id(), uint64_t{random()} << 32 | random(), world_rank()};
    start_mpi_early();
    host(own.nonce);
    *id = {};
    std::memcpy(id, &own, offsetof(Id, root) + sizeof own.root);
  });
}

ncclResult_t ncclCommInitRank(ncclComm_t *made, int size, ncclUniqueId id, int rank) {
  return guarded(__func__, [&] { return initialize(made, size, id, rank, nullptr); });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *made, int size, ncclUniqueId id, int rank,
                                    const ncclConfig_t *config) {
  return guarded(__func__, [&] { return initialize(made, size, id, rank, config); });
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *made, int size, int rank, int id_count,
                                      const ncclUniqueId *ids, const ncclConfig_t *config) {
  return guarded(__func__, [&] {
    require(id_count > 0 && ids != nullptr, "there are no ids");
    for (const ncclUniqueId &unused : std::span(ids, id_count).subspan(1)) {
      Id id{};
      std::memcpy(&id, &unused, sizeof id);
      forget(id.nonce);
    }
    return initialize(made, size, ids[0], rank, config);
  });
}

ncclResult_t ncclCommInitAll(ncclComm_t *made, int count, const int *devices) {
  return guarded(__func__, [&] {
    require(count == 1 && (devices != nullptr ? *devices : 0) == current_gpu().ordinal,
            "gpuccl needs a process for each GPU, and works on its current one. Use "
            "ncclCommInitRank under mpirun",
            ncclInvalidUsage);
    ncclUniqueId id{};
    const ncclResult_t result = ncclGetUniqueId(&id);
    return result != ncclSuccess ? result : initialize(made, 1, id, 0, nullptr);
  });
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *made,
                           const ncclConfig_t *config) {
  return guarded(__func__, [&] {
    require(made != nullptr, "the pointer is null");
    ncclComm::of(comm).wait();
    const auto size = static_cast<int>(comm->world_ranks.size());
    return derive(*comm, ++comm->splits, 0, {0, size, 0, color, key}, made, config);
  });
}

ncclResult_t ncclCommShrink(ncclComm_t comm, const int *excluded, int count, ncclComm_t *made,
                            const ncclConfig_t *config, int flags) {
  return guarded(__func__, [&] {
    require(made != nullptr && excluded != nullptr && count > 0, "a pointer or the count is null");
    ncclComm::of(comm).wait();
    const auto size = static_cast<int>(comm->world_ranks.size());
    const std::set<int> gone(excluded, excluded + count);
    require(*gone.begin() >= 0 && *gone.rbegin() < size, "an excluded rank does not exist");
    require(!gone.contains(comm->rank), "an excluded rank does not call it");
    if ((flags & NCCL_SHRINK_ABORT) != 0) {
      comm->abort();
    }
    // Excluded ranks do not count this call, so it is counted apart for each list.
    uint64_t kind = 0;
    int root = 0;
    for (const int rank : gone) {
      kind = (kind + rank + 1) * 0x9e3779b97f4a7c15;
      root += root == rank ? 1 : 0;
    }
    std::unique_lock lock(comm->mutex);
    kind += ++comm->shrinks[kind];
    lock.unlock();
    return derive(*comm, kind, root, {0, size - static_cast<int>(gone.size()), 0, 0, 0}, made,
                  config);
  });
}
