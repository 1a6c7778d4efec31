// A communicator whose ranks are on several nodes, and have met. It knows the way to each rank,
// and hands eager messages to their calls. What changes it needs the network's lock, unless it says
// otherwise.
#pragma once

#include "connect/connections.hpp"
#include "connect/envelope.hpp"
#include "core/failure.hpp"
#include "core/process.hpp"

namespace gpuccl {

class HostPeer;
class MessageContext;

class Cluster {
public:
  struct Member {
    int world_rank;
    /// This rank has sent it something.
    bool told = false;
    /// What eager messages may be taking of its memory, since it was last heard in a call.
    uint32_t unread_bytes = 0;
  };

  Cluster(Process &process, uint64_t id, int rank, std::vector<Member> members,
          std::shared_ptr<Planner> planning, std::shared_ptr<Failure> failure)
      : process(process), id(id), rank(rank), planning(std::move(planning)),
        members_(std::move(members)), failure_(std::move(failure)) {}

  [[nodiscard]] int ranks() const { return static_cast<int>(members_.size()); }
  [[nodiscard]] bool is_mate(int other) const {
    return planning->placement.seat(other).node == planning->placement.seat(rank).node;
  }
  [[nodiscard]] net::Transport &way_to(int other) const {
    return is_mate(other) ? process.network.pml() : *transport;
  }
  [[nodiscard]] bool uses_pml() const {
    return transport->kind() == net::Kind::pml || planning->mates.size() > 1;
  }
  [[nodiscard]] int world_rank_of(int other) const { return members_[other].world_rank; }

  /// Fills in who it is from.
  net::RequestHandle notify(int other, Envelope envelope, net::Bytes body);
  /// Counts an eager message that the other rank may not have come to yet. False if it has no room
  /// for it.
  bool reserve_room(int other, size_t bytes);
  /// For a message that goes to way_to() itself.
  void count(int other, size_t bytes);

  void hear(const Envelope &envelope, net::Bytes body);
  /// It gets the eager messages that came early, and those that come until it leaves.
  void enter(MessageContext &context);
  void leave(const MessageContext &context);

  /// The rest take the lock themselves. This fails if its transports have lost any rank.
  void check_transports();
  /// Open MPI says nothing of a dead process on the same host, but that is easy to see.
  void check_processes();
  [[nodiscard]] bool has_failed() const { return failure_->get() != nullptr; }
  [[nodiscard]] const Error &failure() const { return *failure_->get(); }
  /// Tells the ranks that this one has dealt with. Others hear when they ask.
  void spread_failure();

  Process &process;
  const uint64_t id;
  const int rank;
  /// From the map of nodes alone, for small calls and for the host.
  const std::shared_ptr<Planner> planning;
  /// These two hold once the Communicator has found its topology: the planner of large calls on
  /// GPUs, and what each rank has for their slots.
  std::shared_ptr<Planner> gpu_planning = planning;
  uint32_t room = 0;
  net::Transport *transport = nullptr;
  /// The ranks whose processes this one can see, and their pages.
  std::vector<std::pair<int, SegmentAddress>> in_sight;
  /// Only the thread in a blocking call changes this, and needs no lock.
  std::atomic<uint32_t> blocking_calls = 0;

  /// Large plain calls take turns on the node's connections, in the order that rank 0 gives them.
  struct {
    /// Held by whoever advances a plain call.
    std::mutex mutex;
    uint64_t given = 0;
    uint64_t current = 0;
    /// For a small call's kernel, all of whose peers are behind the proxy.
    std::unique_ptr<Connections> own_connections;
    bool own_are_taken = false;
    /// For blocking calls.
    std::shared_ptr<HostPeer> host_peer;
  } turns;

private:
  void lose(int other, std::string_view transport_name, const std::string &status);
  void tell_failure(int other);
  [[nodiscard]] bool has_finished(CallId blocking_call) const;
  bool agrees(const Envelope &mine, const Envelope &theirs);

  std::vector<Member> members_;
  std::map<CallId, MessageContext *> contexts_;
  std::multimap<CallId, std::pair<Envelope, std::vector<char>>> early_;
  /// A rank that only sends may be done with a call before it hears that others were in another.
  std::optional<Envelope> last_;
  std::shared_ptr<Failure> failure_;
  bool spread_ = false;
  std::atomic<size_t> losses_seen_ = 0;
};

} // namespace gpuccl
