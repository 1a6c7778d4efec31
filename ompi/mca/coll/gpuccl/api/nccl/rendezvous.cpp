#include "api/nccl/rendezvous.hpp"

#include "api/nccl/errors.hpp"
#include "api/nccl/startup.hpp"
#include "mca/handles.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

namespace gpuccl::nccl {
namespace {

/// The highest tags are used: one for joins, and then so many each for answers and for creation.
constexpr int tags = 4096;
/// An answer is a result, and then the ranks or a text of up to so many ints.
constexpr int text_ints = 64;

int join_tag() {
  int *highest = nullptr;
  int found = 0;
  PMPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, static_cast<void *>(&highest), &found);
  return *highest;
}

/// Never waits, as its peer may have died, or may be this thread.
void send(const void *data, size_t bytes, int peer, int tag) {
  static std::mutex mutex;
  static auto &sends = *new std::list<std::pair<std::string, MPI_Request>>;
  const std::lock_guard lock(mutex);
  sends.remove_if([](auto &earlier) {
    int done = 0;
    PMPI_Test(&earlier.second, &done, MPI_STATUS_IGNORE);
    return done != 0;
  });
  auto &[copy, request] =
      sends.emplace_back(std::string(static_cast<const char *>(data), bytes), MPI_REQUEST_NULL);
  PMPI_Isend(copy.data(), static_cast<int>(bytes), MPI_BYTE, peer, tag, MPI_COMM_WORLD, &request);
}

class Meeting {
public:
  /// True once all have come and have their answers.
  bool take(const Join &join, int source) {
    if (join.withdraws && arrivals_.empty()) {
      return false;
    }
    if (!failure_) {
      failure_ = fault_of(join, source);
    }
    if (!join.withdraws) {
      arrivals_.push_back({join, source});
    }
    const bool complete = std::ssize(arrivals_) >= arrivals_.front().join.expected;
    if (failure_) {
      std::array<int, 1 + text_ints> answer{failure_->result};
      std::strncpy(reinterpret_cast<char *>(&answer[1]), failure_->what(), 4 * text_ints - 1);
      for (; answered_ < arrivals_.size(); ++answered_) {
        const Arrival &next = arrivals_[answered_];
        send(answer.data(), sizeof answer, next.source, next.join.answer_tag);
      }
    } else if (complete) {
      answer_all();
    }
    return complete;
  }

private:
  struct Arrival {
    Join join;
    int source;
  };

  [[nodiscard]] std::optional<Error> fault_of(const Join &join, int source) const {
    const std::string rank = std::to_string(join.rank);
    if (join.withdraws) {
      return Error(ncclRemoteError, "rank " + rank + " has aborted this communicator");
    }
    for (const Arrival &other : arrivals_) {
      const std::string both = "ranks " + std::to_string(other.join.rank) + " and " + rank;
      if (other.source == source) {
        return Error(ncclInvalidUsage, both + " are one process, but gpuccl needs one for each");
      }
      if (other.join.rank == join.rank) {
        return Error(ncclInvalidUsage, "two processes are both rank " + rank);
      }
      if (other.join.expected != join.expected) {
        return Error(ncclInvalidUsage, both + " differ on the number of ranks");
      }
    }
    return {};
  }

  void answer_all() {
    std::ranges::sort(arrivals_, {},
                      [](const Arrival &one) { return std::pair(one.join.key, one.join.rank); });
    std::map<int, std::vector<int>> answers;
    for (const auto &[join, source] : arrivals_) {
      answers.try_emplace(join.color, 1, ncclSuccess).first->second.push_back(source);
    }
    for (const auto &[join, source] : arrivals_) {
      const std::vector<int> &answer = answers[join.color];
      send(answer.data(), answer.size() * sizeof(int), source, join.answer_tag);
    }
  }

  std::vector<Arrival> arrivals_;
  std::optional<Error> failure_;
  size_t answered_ = 0;
};

class Root {
public:
  void expect(uint64_t nonce) {
    const std::lock_guard lock(mutex_);
    meetings_.try_emplace(nonce);
    if (!std::exchange(has_thread_, true)) {
      std::thread([this] { attend(); }).detach();
    }
  }

  void serve() {
    const std::lock_guard lock(mutex_);
    for (int found = 1; found != 0 && !meetings_.empty() && !mpi_has_ended();) {
      MPI_Status status{};
      PMPI_Iprobe(MPI_ANY_SOURCE, join_tag(), MPI_COMM_WORLD, &found, &status);
      if (Join join{}; found != 0) {
        PMPI_Recv(&join, sizeof join, MPI_BYTE, status.MPI_SOURCE, status.MPI_TAG, MPI_COMM_WORLD,
                  MPI_STATUS_IGNORE);
        // A rank may withdraw as its answer is on the way.
        const bool is_over = join.withdraws && !meetings_.contains(join.nonce);
        if (!is_over && meetings_[join.nonce].take(join, status.MPI_SOURCE)) {
          meetings_.erase(join.nonce);
        }
      }
    }
  }

  void forget(uint64_t nonce) {
    const std::lock_guard lock(mutex_);
    meetings_.erase(nonce);
  }

  void close() {
    const std::lock_guard lock(mutex_);
    meetings_.clear();
  }

private:
  void attend() {
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(2))) {
      if (mca_coll_gpuccl_has_threads() && mpi_is_running()) {
        guarded("ncclCommInitRank", [&] { serve(); });
      }
      const std::lock_guard lock(mutex_);
      if (meetings_.empty()) {
        has_thread_ = false;
        return;
      }
    }
  }

  std::mutex mutex_;
  std::map<uint64_t, Meeting> meetings_;
  bool has_thread_ = false;
};

// Never destroyed, as its thread may outlast the program's exit handlers.
Root &own_root() {
  static Root &root = *new Root;
  return root;
}

} // namespace

void host(uint64_t nonce) { own_root().expect(nonce); }

void forget(uint64_t nonce) { own_root().forget(nonce); }

void stop_hosting() { own_root().close(); }

int creation_tag(uint64_t nonce) { return join_tag() - 1 - tags - static_cast<int>(nonce % tags); }

std::vector<int> meet(int root, Join join, const std::atomic<bool> &aborted) {
  static std::atomic<unsigned> joins = 0;
  join.answer_tag = join_tag() - 1 - static_cast<int>(joins++ % tags);
  std::vector<int> answer(1 + std::max(join.expected, text_ints));
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status{};
  PMPI_Irecv(answer.data(), static_cast<int>(answer.size() * sizeof(int)), MPI_BYTE, root,
             join.answer_tag, MPI_COMM_WORLD, &request);
  if (root == world_rank()) {
    host(join.nonce);
  }
  send(&join, sizeof join, root, join_tag());
  await("the other ranks of a new communicator", [&] {
    if (mpi_has_ended()) {
      PMPI_Cancel(&request);
      PMPI_Wait(&request, MPI_STATUS_IGNORE);
      throw Error(ncclInvalidUsage, "MPI was finalized before all ranks had come");
    }
    if (aborted && !std::exchange(join.withdraws, true)) {
      send(&join, sizeof join, root, join_tag());
    }
    own_root().serve();
    int done = 0;
    PMPI_Test(&request, &done, &status);
    return done != 0;
  });
  if (answer[0] != ncclSuccess) {
    throw Error(answer[0], reinterpret_cast<const char *>(&answer[1]));
  }
  int bytes = 0;
  PMPI_Get_count(&status, MPI_BYTE, &bytes);
  return {answer.begin() + 1, answer.begin() + bytes / static_cast<int>(sizeof(int))};
}

} // namespace gpuccl::nccl
