// A communicator's first use. The ranks exchange who and where they are. If they span nodes, they
// settle on a transport. The ranks of each node then map each other's shared memory, and all hear
// whether that worked. GPUs are named later, in each call's vote, because a program may choose its
// GPU at any time.
#pragma once

#include "connect/all_gather.hpp"
#include "connect/cluster.hpp"
#include "connect/node.hpp"
#include "core/error.hpp"

namespace gpuccl {

class Bootstrap {
public:
  Bootstrap(Node &node, gpuccl_communicator &communicator, std::shared_ptr<Failure> failure);

  /// True when over. A node then has a control segment on all its ranks, or on none.
  bool advance();
  /// The same on all ranks, if their parameters are bad or differ.
  [[nodiscard]] const std::optional<Error> &error() const { return error_; }
  /// Null unless the ranks span nodes. Its owner must take it off the network's list.
  [[nodiscard]] const std::shared_ptr<Cluster> &cluster() const { return cluster_; }
  /// Where the ranks are, if all had chosen their GPUs.
  [[nodiscard]] std::optional<planner::Placement> placement() const;
  /// Those that it is waiting for.
  Messages &messages() { return round_->messages(); }

private:
  enum class Stage : uint8_t { introductions, transport, verdicts };

  struct Introduction {
    /// Rank 0's names the communicator.
    uint64_t unique_id;
    uint64_t real_host;
    /// As coll_gpuccl_layout may pretend.
    uint64_t host;
    int layout_gpu;
    /// If the process has one by now.
    std::optional<uint64_t> gpu;
    int world_rank;
    Settings settings;
    bool settings_valid;
    bool has_shared_memory;
    bool has_rdma_device;
    SegmentAddress page;
    /// Rank 0's, should all be on one node.
    SegmentAddress control;
  };
  struct Attempt {
    /// Of a node's first rank.
    SegmentAddress control;
    bool opened;
  };

  void read_settings(Introduction &mine);
  bool settings_agree();
  /// Each starts the next round.
  void after_introductions();
  void after_attempt();
  void split_crowded_nodes();
  [[nodiscard]] std::vector<int> nodes() const;
  void form_cluster();
  void try_transport();
  void join_node(const SegmentAddress &control);
  void give_up(const std::exception &cause);

  Node &node_;
  gpuccl_communicator &communicator_;
  std::shared_ptr<Failure> failure_;
  Stage stage_ = Stage::introductions;
  std::optional<AllGather> round_;
  std::vector<Introduction> introductions_;
  /// The ranks on this node.
  std::vector<int> mates_;
  std::shared_ptr<Cluster> cluster_;
  /// The transports that are left to try, of which the first is being tried, and why it failed
  /// here.
  std::vector<net::Kind> candidates_;
  std::string cause_;
  std::optional<Error> error_;
};

} // namespace gpuccl
