#include "core/communicator.hpp"

#include "core/graph.hpp"
#include "core/watchdog.hpp"

namespace gpuccl {
namespace {

// More ranks than a node can have count as several nodes.
bool can_meet(const gpuccl_host &host, gpuccl_communicator &communicator) {
  return !host.guest && communicator.remote_size == 0 &&
         ((communicator.size <= max_node_ranks && host.on_one_node(&communicator)) ||
          host.in_one_job(&communicator));
}

} // namespace

Communicator::Communicator(Process &process, gpuccl_communicator &mpi)
    : process(process), mpi(mpi), node{process, mpi.rank}, meets_(can_meet(process.host, mpi)) {}

Communicator::~Communicator() {
  if (cluster_ != nullptr) {
    process.network.leave(cluster_->id);
  }
}

bool Communicator::set_up() {
  if (is_set_up()) {
    return true;
  }
  const std::unique_lock lock(set_up_mutex_, std::try_to_lock);
  if (!lock || is_set_up()) {
    return false;
  }
  try {
    if (failure_->get() == nullptr) {
      if (bootstrap_ == nullptr) {
        bootstrap_ = std::make_unique<Bootstrap>(node, mpi, failure_);
      }
      if (!bootstrap_->advance()) {
        return false;
      }
      if (const std::optional<Error> &error = bootstrap_->error()) {
        failure_->set(*error);
      }
    }
  } catch (const std::exception &cause) {
    failure_->set(failure_of(process.host, mpi, cause));
  }
  if (bootstrap_ != nullptr) {
    cluster_ = bootstrap_->cluster();
    bootstrap_->messages().abandon();
  }
  if (const Error *error = failure_->get()) {
    node.post_failure(*error);
  } else {
    bootstrap_.reset(); // Otherwise Open MPI may still have its memory.
  }
  is_set_up_.store(true, std::memory_order_release);
  return true;
}

std::vector<int> Communicator::awaited() {
  const std::unique_lock lock(set_up_mutex_, std::try_to_lock);
  return lock && bootstrap_ != nullptr ? bootstrap_->messages().awaited() : std::vector<int>();
}

// Open MPI ends two blocking calls early on a rank whose counts are zero. That only works if its
// neighbours' are zero too, but those in another part of the graph need not be.
bool Communicator::draws_everyone(const Collective &collective) {
  const gpuccl_call &call = collective.call;
  if (call.form != gpuccl_blocking || collective.neighbors.on_grid ||
      (call.kind != gpuccl_neighbor_allgather && call.kind != gpuccl_neighbor_alltoall)) {
    return true;
  }
  const auto check = [&] {
    if (failure() != nullptr) {
      throw error_for(call.kind);
    }
  };
  if (!graph_connected_) {
    try {
      check();
      graph_connected_ =
          meets_ && mpi.size <= max_node_ranks && graph_is_connected(collective, check);
    } catch (const Error &error) {
      fail(error);
      throw;
    }
  }
  return *graph_connected_;
}

void Communicator::fail(const Error &error) {
  failure_->told = true;
  fail_unnoticed(error);
}

void Communicator::fail_unnoticed(const Error &error) {
  failure_->set(error);
  if (is_set_up()) {
    node.post_failure(*failure_->get());
  }
}

const Error *Communicator::failure() {
  if (failure_->get() == nullptr && is_set_up()) {
    if (const std::optional<Error> posted = node.failure()) {
      failure_->set(*posted);
    }
  }
  return failure_->get();
}

Error Communicator::error_for(gpuccl_kind kind) const {
  failure_->told = true;
  return in_call(kind, *failure_->get());
}

} // namespace gpuccl
