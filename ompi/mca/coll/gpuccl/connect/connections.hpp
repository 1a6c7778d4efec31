// The connections among some ranks of one node: an inbox on each, and counters that last from call
// to call. A communicator has one set for its plain calls, one for its collectives on streams, and
// one for each pair that sends. They try device memory and then shared host memory, and write to
// each to see that it works.
#pragma once

#include "connect/all_gather.hpp"
#include "connect/survey.hpp"
#include "connect/topology_exchange.hpp"
#include "core/process.hpp"
#include "exec/launcher.hpp"
#include "exec/schedule_launch.hpp"
#include "kernels/program/program.hpp"
#include "transport/inbox.hpp"

namespace gpuccl {

class Connections {
public:
  enum class Use : uint8_t { plain_calls, streams, pair, probe };

  struct Request {
    Use use;
    /// In order.
    std::vector<int> ranks;
    Settings settings;
    /// Where the communicator has ranks on other nodes: what all have for a schedule's slots.
    uint32_t network_room = 0;
    /// Those that may be tried.
    unsigned transports = arena | shm;
    /// Of this rank's kernels on streams.
    SegmentAddress status_page{};
  };

  /// What a rank tells the others, in every round.
  struct PeerInfo {
    uint64_t host;
    uint64_t gpu;
    ProcessId process;
    /// As coll_gpuccl_layout may pretend.
    int node;
    uint64_t named_gpu;
    SegmentAddress status_page;
    Inbox::Address inbox;
    size_t room;
    Survey survey;
    /// As bits: the ranks whose writes have arrived, and those that this one has reached before.
    uint64_t writers;
    uint64_t reached;
    uint16_t generation;
    int wanted_lanes;
    unsigned multiprocessors;
    /// The node's ranks for each GPU that this one sees.
    unsigned crowd;
    Backend backend;
    bool time_sliced;
    bool zero_copy;
    bool working;
  };

  Connections(Process &process, gpuccl_communicator &communicator, std::shared_ptr<Device> device,
              Request request);

  /// True once it is settled. Never waits for a peer. Only one thread may call at a time.
  bool connect();
  [[nodiscard]] bool settled() const { return stage_ == Stage::settled; }
  /// Those that connect() is waiting for. Null if there are none.
  Messages *messages();

  // The rest is for settled connections.

  /// Whether this rank has its counters, without which no kernel can run.
  [[nodiscard]] bool has_counters() const { return counters_ != nullptr; }
  [[nodiscard]] bool has(Medium medium) const {
    return !executor_.inboxes.at(static_cast<size_t>(medium)).empty();
  }
  /// By which every rank reaches every other, or zero.
  [[nodiscard]] unsigned transport() const {
    return has(Medium::host) ? shm : has(Medium::device) ? arena : 0;
  }
  /// By which this rank's part of a schedule reaches its peers.
  [[nodiscard]] unsigned transports_of(const ScheduleProgram &program) const;
  /// Why device memory or host memory failed here, if one did.
  [[nodiscard]] const std::string &cause() const { return cause_; }
  [[nodiscard]] std::span<const int> ranks() const { return request_.ranks; }
  [[nodiscard]] const PeerInfo &peer(size_t member) const { return peers_[member]; }
  /// Whether they may work on each other's buffers.
  [[nodiscard]] bool shows() const { return transport() == arena && all(&PeerInfo::zero_copy); }
  [[nodiscard]] const std::shared_ptr<Device> &device() const { return device_; }

  /// For the all-pairs kernel. With no transport, the team is this rank alone.
  [[nodiscard]] const stream::DeviceTeam &team() const { return team_; }
  [[nodiscard]] std::span<char *const> inboxes() const;
  /// For the send and receive kernel, without its works and channel.
  [[nodiscard]] stream::P2pConnection connection(bool sends) const;
  ExecutorEnds &executor() { return executor_; }
  [[nodiscard]] int spinning_blocks() const { return static_cast<int>(executor_.spinning_blocks); }
  /// What the inboxes have for a schedule's slots.
  [[nodiscard]] uint32_t slot_room() const {
    return executor_.signals_offset - executor_.slots_offset;
  }
  /// Within a node. Null if no call can be a schedule.
  [[nodiscard]] Planner *planning() const { return planning_.get(); }

private:
  enum class Stage : uint8_t {
    apart,
    introductions,
    wirings,
    surveys,
    offers,
    writes,
    verdicts,
    topology,
    settled
  };

  Stage step();
  void introduce();
  [[nodiscard]] bool across_nodes() const { return request_.network_room > 0; }
  [[nodiscard]] bool has_team() const { return request_.use < Use::pair; }
  [[nodiscard]] bool can_meet() const;
  [[nodiscard]] bool spans_gpus() const;
  void exchange_wirings();
  void take_survey();
  void shape();
  Stage try_medium(Medium medium);
  Stage give_up_medium();
  void write_to_peers();
  void inspect();
  Stage judge();
  void remember_reach(uint64_t unreached) const;
  Stage finish_memory();
  [[nodiscard]] bool may_schedule() const;
  template <class Step> void attempt(Step step);
  [[nodiscard]] bool all(bool PeerInfo::*flag) const;
  [[nodiscard]] int tag() const;
  std::vector<char *> &addresses() { return executor_.inboxes.at(static_cast<size_t>(medium_)); }

  Process &process_;
  gpuccl_communicator &communicator_;
  std::shared_ptr<Device> device_;
  Request request_;
  size_t own_;
  Stage stage_ = Stage::apart;
  std::optional<AllGather> round_;
  std::optional<TopologyExchange> topology_;
  PeerInfo mine_{};
  std::vector<PeerInfo> peers_;
  /// The one that is being tried, and the bytes of an inbox, which the proofs follow.
  Medium medium_ = Medium::device;
  size_t inbox_bytes_ = 0;
  uint64_t proof_ticket_ = 0;
  TicketWatch watch_;
  std::string cause_;
  /// By member, as bits: those whose device memory it cannot write to.
  std::vector<uint64_t> unreached_;
  /// Likewise: those whose it is not to write to.
  std::vector<uint64_t> distant_;

  Slab::Handle counters_;
  std::array<std::optional<Inbox>, 2> inboxes_;
  std::vector<std::shared_ptr<void>> loans_;
  stream::DeviceTeam team_{};
  ExecutorEnds executor_;
  std::shared_ptr<Planner> planning_;
};

/// The cause for a GPU that takes writes and drops them.
std::string writes_are_lost(int rank);

/// Device memory for the executor's state, and then the all-pairs kernel's.
Slab::Handle make_counters(Gpu &gpu, unsigned lanes);
/// Device memory for the `counts` of connections with that many parts.
Slab::Handle make_p2p_counts(Gpu &gpu, unsigned parts);

} // namespace gpuccl
