// The messages of one run of one call. Short ones travel as eager messages, with the call's
// signature, and long ones under a tag made from it. So ranks in different calls never take each
// other's data. Each function takes the network's lock.
#pragma once

#include "connect/cluster.hpp"
#include "transport/net/lane_proxy.hpp"

namespace gpuccl {

class MessageContext final : public net::Courier {
public:
  MessageContext(Cluster &cluster, CallId call, Signature signature, int root);
  MessageContext(const MessageContext &) = delete;
  MessageContext &operator=(const MessageContext &) = delete;
  ~MessageContext() override;

  [[nodiscard]] Cluster &cluster() const { return cluster_; }
  [[nodiscard]] const Envelope &envelope() const { return envelope_; }

  /// The streams from now on are others than those so far. All ranks do this alike. Device memory
  /// cannot go as an eager message, so a phase that may have any has no eager messages.
  void next_phase(bool allows_eager = true);

  net::RequestHandle send(int rank, uint32_t stream, uint32_t index, net::Span span) override;
  net::RequestHandle receive(int rank, uint32_t stream, uint32_t index, net::Span span) override;
  net::RequestHandle flush(int rank, net::Span span) override;

  /// Message 0 of a stream whose length the receiver may be wrong about: always an eager message.
  /// It brings that length, and the data if that is all of it.
  void announce(int rank, uint32_t stream, size_t length, net::Bytes data);
  net::RequestHandle expect(int rank, uint32_t stream, net::Span room);
  [[nodiscard]] size_t eager_bytes(int rank) const { return cluster_.way_to(rank).eager_bytes(); }

  void hear(const Envelope &envelope, net::Bytes body);

  /// Whether no message is under way.
  bool quiet();
  /// Grows while messages come and go.
  [[nodiscard]] uint64_t activity() const {
    const auto held = lock();
    return activity_;
  }
  /// Asks after the ranks that this one waits for, and any `others`.
  void ask_around(std::span<const int> others);
  /// Of those, the ones that have not answered, and the ranks that the rest are held up by.
  [[nodiscard]] std::vector<int> culprits() const;
  /// Withdraws all that it can.
  void abandon();

private:
  [[nodiscard]] Network::Lock lock() const { return Network::Lock(cluster_.process.network); }

  using Key = std::tuple<int, uint32_t, uint32_t>;
  struct Asked {
    net::RequestHandle question;
    std::optional<std::vector<int>> answer;
    /// Questions since its last answer.
    int unanswered = 0;
  };
  struct Held {
    Envelope envelope;
    std::vector<char> body;
    net::RequestHandle net_request;
  };

  [[nodiscard]] uint32_t stream_in_phase(uint32_t stream) const { return phase_ << 20 | stream; }
  [[nodiscard]] bool is_eager(int rank, size_t bytes) const {
    return allows_eager_ && bytes <= eager_bytes(rank);
  }
  [[nodiscard]] uint64_t tag_for(int source, uint32_t stream, uint32_t index) const;
  net::RequestHandle watch(int rank, net::RequestHandle net_request);
  net::RequestHandle send_eager(int rank, uint32_t stream, uint32_t index, size_t announced,
                                net::Bytes body);
  void notify(int rank, Envelope::Purpose purpose);
  void send_held(int rank);
  net::RequestHandle receive_eager(int rank, uint32_t stream, uint32_t index, net::Span room);

  Cluster &cluster_;
  Envelope envelope_{};
  uint32_t phase_ = 0;
  bool allows_eager_ = true;
  std::map<Key, net::RequestHandle> expected_;
  /// With the size that each announces.
  std::map<Key, std::pair<size_t, std::vector<char>>> unexpected_;
  std::vector<std::pair<int, net::RequestHandle>> requests_;
  size_t requests_before_pruning_ = 16;
  uint64_t activity_ = 0;
  std::map<int, Asked> asked_;
  /// By rank: the eager messages that wait for its welcome.
  std::map<int, std::vector<Held>> held_;
};

} // namespace gpuccl
