// What an ncclComm_t points to: an MPI communicator, and its life from set-up to abort. It is
// never freed, so a thread that still has the handle gets an error. Thread-safe.
#pragma once

#include "api/nccl/errors.hpp"
#include "api/nccl/rendezvous.hpp"
#include "device/device.hpp"
#include "mca/handles.h"

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>

namespace gpuccl::nccl {

struct Options {
  bool blocking = true;
  /// As for coll_gpuccl_net, or empty.
  std::string net;
};

struct PreMulSum {
  ncclDataType_t type;
  gpuccl_factor factor;
};

/// This thread's GPU.
Location current_gpu();

} // namespace gpuccl::nccl

struct ncclComm {
  using Error = gpuccl::nccl::Error;

  ncclComm(gpuccl::nccl::Options options, const gpuccl::Location &gpu, uint64_t nonce)
      : options(std::move(options)), gpu(gpu), nonce(nonce) {}

  /// Throws unless the handle is one of this library's, and has not been destroyed.
  static ncclComm &of(ncclComm_t handle);
  /// For MPI_Finalize.
  static void close_all();

  /// In a thread of its own, unless Open MPI takes no locks.
  void start(int root, const gpuccl::nccl::Join &join);
  /// Until its set-up is over. Throws if that has failed.
  void wait();
  /// Waits likewise, and keeps `mpi` alive.
  std::shared_lock<std::shared_mutex> use();
  /// Never waits.
  ncclResult_t async_error();
  /// Frees its kernels and ends its set-up.
  void abort();
  /// Waits for its calls, and gives back what it holds.
  void close();

  const uint64_t magic = gpuccl::nccl::Id::own_magic;
  const gpuccl::nccl::Options options;
  const gpuccl::Location gpu;
  const uint64_t nonce;
  std::atomic<bool> destroyed = false;
  /// Splits so far, which all its ranks count alike.
  std::atomic<uint64_t> splits = 0;

  /// These three are there once it is set up.
  MPI_Comm mpi = MPI_COMM_NULL;
  int rank = 0;
  std::vector<int> world_ranks;

  /// For what follows, and for the failure of its set-up.
  std::mutex mutex;
  std::map<ncclRedOp_t, gpuccl::nccl::PreMulSum> ops;
  std::multiset<void *> registered;
  bool closed = false;
  /// So far, by a hash of the ranks that they left out.
  std::map<uint64_t, uint64_t> shrinks;

private:
  void set_up(int root, const gpuccl::nccl::Join &join);
  void create(const std::vector<int> &members);
  void settle(const Error *failure);

  std::shared_mutex mpi_mutex_;
  std::atomic<ncclResult_t> state_ = ncclInProgress;
  std::optional<Error> failure_;
  std::atomic<bool> aborted_ = false;
  std::atomic<bool> setting_up_ = true;
};
