#include "api/nccl/communicator.hpp"

#include "api/gpuccl.h"
#include "api/nccl/group.hpp"
#include "api/nccl/startup.hpp"
#include "device/runtimes.hpp"

#include <thread>

using namespace gpuccl::nccl;

namespace {

std::mutex all_mutex;

std::vector<ncclComm *> &all() {
  static auto &communicators = *new std::vector<ncclComm *>;
  return communicators;
}

} // namespace

gpuccl::Location gpuccl::nccl::current_gpu() {
  static Runtimes &runtimes = *new Runtimes;
  return runtimes.current(nullptr);
}

void gpuccl::nccl::at_mpi_end() {
  stop_hosting();
  ncclComm::close_all();
}

ncclComm &ncclComm::of(ncclComm_t handle) {
  require(handle != nullptr && handle->magic == Id::own_magic,
          "the communicator is null, or is not one of gpuccl's");
  require(!handle->destroyed, "the communicator has been destroyed or aborted");
  return *handle;
}

void ncclComm::close_all() {
  const std::lock_guard lock(all_mutex);
  for (ncclComm *one : all()) {
    if (one->state_ == ncclInProgress) {
      one->abort();
    }
    one->setting_up_.wait(true);
    one->close();
  }
}

void ncclComm::start(int root, const Join &join) {
  {
    const std::lock_guard lock(all_mutex);
    all().push_back(this);
  }
  if (mpi_is_running() && !mca_coll_gpuccl_has_threads()) {
    return set_up(root, join);
  }
  std::thread([this, root, join] { set_up(root, join); }).detach();
}

void ncclComm::set_up(int root, const Join &join) {
  try {
    await("MPI_Init, which needs an NCCL call on every rank of the job, such as ncclGetVersion",
          [] { return mpi_is_running() || mpi_has_ended(); });
    world_rank(); // Throws if it has ended.
    int processes = 0;
    PMPI_Comm_size(MPI_COMM_WORLD, &processes);
    if (join.expected > processes) {
      throw Error(ncclInvalidUsage, std::to_string(join.expected) +
                                        " ranks need a process each, but this MPI job has " +
                                        std::to_string(processes));
    }
    // The others count on a rank that has an answer, even if it has been aborted since.
    const std::vector<int> members = meet(root, join, aborted_);
    if (join.color != NCCL_SPLIT_NOCOLOR) {
      create(members);
      gpu.runtime->make_current(gpu.ordinal);
      const std::shared_lock lock(mpi_mutex_);
      check(aborted_ ? gpuccl_comm_abort(mpi) : mca_coll_gpuccl_connect(mpi));
    }
    settle(nullptr);
  } catch (const Error &error) {
    settle(&error);
  } catch (const std::exception &cause) {
    const Error error(ncclSystemError, cause.what());
    settle(&error);
  }
  if (aborted_) {
    close();
  }
  setting_up_ = false;
  setting_up_.notify_all();
}

void ncclComm::create(const std::vector<int> &members) {
  MPI_Group world = MPI_GROUP_NULL;
  MPI_Group chosen = MPI_GROUP_NULL;
  MPI_Comm made = MPI_COMM_NULL;
  PMPI_Comm_group(MPI_COMM_WORLD, &world);
  PMPI_Group_incl(world, static_cast<int>(members.size()), members.data(), &chosen);
  const int code = PMPI_Comm_create_group(MPI_COMM_WORLD, chosen, creation_tag(nonce), &made);
  PMPI_Group_free(&chosen);
  PMPI_Group_free(&world);
  require(code == MPI_SUCCESS, "Open MPI cannot make another communicator", ncclSystemError);
  PMPI_Comm_set_errhandler(made, MPI_ERRORS_RETURN);
  if (MPI_Info info = MPI_INFO_NULL; !options.net.empty()) {
    PMPI_Info_create(&info);
    PMPI_Info_set(info, "coll_gpuccl_net", options.net.c_str());
    PMPI_Comm_set_info(made, info);
    PMPI_Info_free(&info);
  }
  const std::lock_guard lock(mpi_mutex_);
  PMPI_Comm_rank(mpi = made, &rank);
  world_ranks = members;
}

void ncclComm::settle(const Error *failure) {
  const std::lock_guard lock(mutex);
  if (state_ == ncclInProgress) {
    if (failure != nullptr) {
      failure_ = *failure;
    }
    state_ = failure != nullptr ? failure->result : ncclSuccess;
    state_.notify_all();
  }
}

void ncclComm::wait() {
  state_.wait(ncclInProgress);
  if (failure_) {
    throw Error(*failure_);
  }
}

std::shared_lock<std::shared_mutex> ncclComm::use() {
  if (state_ != ncclSuccess) {
    wait();
  }
  std::shared_lock lock(mpi_mutex_);
  require(mpi != MPI_COMM_NULL && !aborted_,
          "the communicator has been revoked, or it or MPI has been finalized", ncclInvalidUsage);
  return lock;
}

ncclResult_t ncclComm::async_error() {
  if (state_ == ncclInProgress) {
    return ncclInProgress;
  }
  if (failure_) {
    return note(*failure_);
  }
  const std::shared_lock lock(mpi_mutex_);
  int code = MPI_SUCCESS;
  if (mpi != MPI_COMM_NULL && !aborted_) {
    gpuccl_comm_async_error(mpi, &code);
  }
  return code != MPI_SUCCESS ? note(error_of(code)) : ncclSuccess;
}

void ncclComm::abort() {
  aborted_ = true;
  const Error error(ncclInvalidUsage, "the communicator was aborted during its set-up");
  settle(&error);
  const std::shared_lock lock(mpi_mutex_);
  if (mpi != MPI_COMM_NULL) {
    gpuccl_comm_abort(mpi);
  }
}

void ncclComm::close() {
  std::unique_lock lock(mpi_mutex_);
  MPI_Comm freed = std::exchange(mpi, MPI_COMM_NULL);
  lock.unlock();
  if (freed != MPI_COMM_NULL) {
    PMPI_Comm_free(&freed);
  }
  const std::lock_guard held(mutex);
  closed = true;
  for (void *memory : std::exchange(registered, {})) {
    gpuccl_deregister(memory);
  }
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return guarded(__func__, [&] {
    ncclComm::of(comm).wait();
    return group.finish([comm] { return comm->close(), ncclSuccess; });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return comm == nullptr ? ncclSuccess : guarded(__func__, [&] {
    if (ncclComm::of(comm).async_error() == ncclInProgress) {
      comm->abort();
    }
    comm->destroyed = true;
    return group.finish([comm] { return comm->close(), ncclSuccess; });
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  const ncclResult_t result = comm == nullptr ? ncclSuccess : ncclCommRevoke(comm, 0);
  return result != ncclSuccess ? result : ncclCommDestroy(comm);
}

ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags) {
  return guarded(__func__, [&] {
    require(flags == 0, "there are no flags");
    ncclComm::of(comm).abort();
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *error) {
  return guarded(__func__, [&] {
    require(error != nullptr, "the pointer is null");
    *error = ncclComm::of(comm).async_error();
  });
}

template <class Get>
static ncclResult_t tell(const char *function, ncclComm_t comm, int *value, Get get) {
  return guarded(function, [&] {
    require(value != nullptr, "the pointer is null");
    ncclComm::of(comm).wait();
    *value = get();
  });
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size) {
  return tell(__func__, comm, size, [&] { return static_cast<int>(comm->world_ranks.size()); });
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank) {
  return tell(__func__, comm, rank, [&] { return comm->rank; });
}

ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *device) {
  return tell(__func__, comm, device, [&] { return comm->gpu.ordinal; });
}
