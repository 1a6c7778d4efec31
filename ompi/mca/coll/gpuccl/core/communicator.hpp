// What all forms of call on one MPI communicator share: its set-up, where its ranks are, and
// whether it has failed. Thread-safe.
#pragma once

#include "connect/bootstrap.hpp"
#include "core/collective.hpp"
#include "core/failure.hpp"

namespace gpuccl {

class GpuGroups;
struct Part;

class Communicator {
public:
  Communicator(Process &process, gpuccl_communicator &mpi);
  Communicator(const Communicator &) = delete;
  Communicator &operator=(const Communicator &) = delete;
  ~Communicator();

  /// Takes the bootstrap further, and never waits. True once it is over, or has failed.
  bool set_up();
  [[nodiscard]] bool is_set_up() const { return is_set_up_.load(std::memory_order_acquire); }
  /// The ranks that the bootstrap or the exchange of topologies waits for.
  std::vector<int> awaited();

  /// Across nodes, for a call that all ranks have on their GPUs: takes the exchange of the nodes'
  /// topologies further. True once it is over, or the communicator has failed.
  bool find_topology(Device &device);
  /// Null unless ranks across nodes share GPUs. Small calls may count on that only if it was known
  /// at the bootstrap, as their ranks do not agree on anything later.
  [[nodiscard]] GpuGroups *gpu_groups(bool large) const {
    return large || grouped_at_set_up_ ? gpu_groups_.get() : nullptr;
  }
  /// Across nodes: the ranks on this one. Needs the cluster's turns.
  Part &mates();
  /// Whether set-up has shown that the stock component must do this kind of call.
  [[nodiscard]] bool leaves_to_stock(gpuccl_kind kind) const {
    return is_set_up() && failure_->get() == nullptr &&
           ((!node.control && cluster_ == nullptr) ||
            node.settings.algorithms[kind] == Algorithm::stock);
  }
  /// Whether all ranks are sure to come to that call. At its first use on a graph, it may wait.
  bool draws_everyone(const Collective &collective);
  /// Once it is set up. Null unless the ranks span nodes.
  [[nodiscard]] Cluster *cluster() const { return cluster_.get(); }

  /// Fails its calls, now and from now on, on all ranks. The caller lets the program know.
  void fail(const Error &error);
  /// The same where no call is there to return it.
  void fail_unnoticed(const Error &error);
  /// That cause as an Error. One that is not gpuccl's own comes to name this rank.
  [[nodiscard]] Error error_from(const std::exception &cause) const;
  /// Its own, or else that of a rank on this node. Null while there is none.
  const Error *failure();
  /// For a call to return. There must be a failure.
  [[nodiscard]] Error error_for(gpuccl_kind kind) const;
  /// True for the one caller that must let the program know of the failure.
  bool claim_telling() { return !failure_->told.exchange(true); }

  Process &process;
  gpuccl_communicator &mpi;
  const bool reproducible = gpuccl_parameter_is_on("reproducible");
  /// Its nonblocking and persistent calls that have started and not ended.
  std::atomic<size_t> pending = 0;
  /// Once it is set up.
  Node node;

private:
  void group_by_gpu(const planner::Placement &placement);

  /// It takes calls at all.
  const bool meets_;
  const std::shared_ptr<Failure> failure_ = std::make_shared<Failure>();
  std::atomic<bool> is_set_up_ = !meets_;
  std::mutex set_up_mutex_;
  std::unique_ptr<Bootstrap> bootstrap_;
  std::shared_ptr<Cluster> cluster_;
  std::unique_ptr<TopologyExchange> topology_;
  std::atomic<bool> has_topology_ = false;
  std::unique_ptr<GpuGroups> gpu_groups_;
  std::unique_ptr<Part> mates_;
  bool grouped_at_set_up_ = false;
  std::optional<bool> graph_connected_;
};

} // namespace gpuccl
