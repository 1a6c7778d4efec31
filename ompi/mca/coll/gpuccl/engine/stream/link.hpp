// The inboxes between a communicator's ranks, for its collectives, or between two of them, for
// their sends and receives. At first use they try device memory and then shared host memory, and
// write to each to see that it works. Ranks that cannot reach each other leave their calls to a
// thread.
#pragma once

#include "engine/messages.hpp"
#include "engine/stream/sentry.hpp"

namespace gpuccl::stream {

class Link {
public:
  static constexpr int everyone = -1;

  /// What a rank tells the others, in every round.
  struct Card {
    uint64_t host;
    uint64_t gpu;
    SegmentAddress page;
    Inbox::Address inbox;
    /// As coll_gpuccl_layout may pretend.
    int node;
    int wanted_lanes;
    unsigned multiprocessors;
    /// The node's ranks for each GPU that this one sees.
    unsigned crowd;
    Backend backend;
    bool time_sliced;
    bool zero_copy;
    bool threads;
    bool working;
  };

  Link(Sentry &sentry, Device &device, int peer);

  [[nodiscard]] const Sentry &sentry() const { return sentry_; }
  /// True once it is settled. Never waits for a peer, and any thread may call.
  bool connect();
  [[nodiscard]] bool settled() const { return stage_ == Stage::settled; }
  [[nodiscard]] std::vector<int> awaited();
  /// Gives back what it holds. Its communicator must have failed.
  void undo();

  /// The rest is for a settled link. Zero if a thread must do its calls.
  [[nodiscard]] unsigned transport() const { return transport_; }
  /// Throws unless this rank, and those that it has met, can have such a thread.
  void require_threads() const;
  /// Whether they may work on each other's buffers.
  [[nodiscard]] bool shows() const { return shows_; }
  [[nodiscard]] int process_of(int member) const { return cards_[member].page.pid; }
  [[nodiscard]] const Crew &crew() const { return crew_; }
  [[nodiscard]] char *outbox(int rank) const;
  /// Without its letters and channel.
  [[nodiscard]] Chute chute(bool sends) const;

private:
  enum class Stage : uint8_t { apart, introductions, offers, writes, verdicts, settled };

  Stage step();
  void introduce();
  [[nodiscard]] bool can_meet() const;
  void shape();
  [[nodiscard]] size_t inbox_bytes() const;
  void offer();
  void write_to_peers();
  void inspect();
  template <class Step> void attempt(Step step);
  void exchange();
  [[nodiscard]] bool all(bool Card::*flag) const;

  Sentry &sentry_;
  Device &device_;
  int peer_;
  /// Its members' ranks, in order.
  std::vector<int> ranks_;
  size_t me_ = 0;
  std::mutex mutex_;
  std::atomic<Stage> stage_ = Stage::apart;
  Messages messages_;
  Card mine_{};
  std::vector<Card> cards_;
  bool threads_ = sentry_.process.host.threads;
  bool shows_ = false;
  unsigned transport_ = 0;
  std::string cause_;
  Crew crew_{};
  std::shared_ptr<void> stream_;
  std::optional<Allocation> counters_;
  std::optional<Inbox> inbox_;
  /// By member.
  std::vector<char *> inboxes_;
};

} // namespace gpuccl::stream
