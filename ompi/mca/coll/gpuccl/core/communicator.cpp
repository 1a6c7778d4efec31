#include "core/communicator.hpp"

#include "core/gpu_groups.hpp"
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
    : process(process), mpi(mpi), node{process, mpi}, meets_(can_meet(process.host, mpi)) {}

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
    if (const auto placement = cluster_ != nullptr ? bootstrap_->placement() : std::nullopt) {
      group_by_gpu(*placement);
      grouped_at_set_up_ = gpu_groups_ != nullptr;
    }

    bootstrap_.reset(); // Otherwise Open MPI may still have its memory.
  }
  is_set_up_.store(true, std::memory_order_release);
  return true;
}

void Communicator::group_by_gpu(const planner::Placement &placement) {
  if (mpi.whole == nullptr && gpu_groups_ == nullptr && placement.most_on_a_gpu() > 1) {
    gpu_groups_ = std::make_unique<GpuGroups>(*this, placement);
  }
}

Part &Communicator::mates() {
  if (mates_ == nullptr) {
    mates_ = std::make_unique<Part>(*this, cluster_->planning->mates, gpuccl_tags_of_node);
  }
  return *mates_;
}

bool Communicator::find_topology(Device &device) {
  if (has_topology_.load(std::memory_order_acquire)) {
    return true;
  }
  const std::unique_lock lock(set_up_mutex_, std::try_to_lock);
  if (!lock || has_topology_) {
    return false;
  }
  if (failure() != nullptr) {
    if (topology_ != nullptr) {
      topology_->messages().abandon();
    }
    return true;
  }
  const Planner &map = *cluster_->planning;
  if (topology_ == nullptr) {

    topology_ = std::make_unique<TopologyExchange>(
        process, mpi, gpuccl_set_up_tag, device, node.settings.layout, map.mates, map.arrangement);
  }
  if (!topology_->advance()) {
    return false;
  }
  // Where no node has two ranks, nothing passes through an inbox.
  cluster_->room = topology_->room() == SIZE_MAX
                       ? UINT32_MAX
                       : std::min<size_t>(topology_->room(), most_network_room);
  if (topology_->result() != nullptr) {
    cluster_->gpu_planning = topology_->result();
    group_by_gpu(topology_->result()->placement);
  }
  topology_.reset();
  has_topology_.store(true, std::memory_order_release);
  return true;
}

std::vector<int> Communicator::awaited() {
  const std::unique_lock lock(set_up_mutex_, std::try_to_lock);
  return !lock                   ? std::vector<int>()
         : bootstrap_ != nullptr ? bootstrap_->messages().awaited()
         : topology_ != nullptr  ? topology_->messages().awaited()
                                 : std::vector<int>();
}

// Open MPI ends two blocking calls early on a rank whose counts are zero. That only works if its
// neighbours' are zero too, but those in another part of the graph need not be.
bool Communicator::draws_everyone(const Collective &collective) {
  const gpuccl_call &call = collective.call;
  if (call.form != gpuccl_blocking || collective.neighbors.on_grid || mpi.whole != nullptr ||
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

Error Communicator::error_from(const std::exception &cause) const {
  const auto *const error = dynamic_cast<const Error *>(&cause);
  return error != nullptr ? *error : failure_of(process.host, mpi, cause);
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
