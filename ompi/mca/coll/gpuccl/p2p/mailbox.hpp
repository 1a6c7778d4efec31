// How a message between two GPUs of a node is handed over. Open MPI matches a token in its place,
// which names an offer in the receiver's mailbox. The receiver's kernel then pulls the bytes.
//
//     offered --receiver--> claimed: rounds are filled and drained
//        |                     |
//        +------either---------+--> redirected: the bytes follow on the PML, under the offer's tag
//
// Invariant: drained <= filled <= drained + depth, and only one end writes each. No offer is
// redirected once the receiver has copied from it. No kernel waits.
#pragma once

#include "kernels/fused/strides.hpp"
#include "p2p/bridge.h"
#include "transport/peer.hpp"

namespace gpuccl::p2p {

/// Only its receiver and that one's senders know the cookie, so no message of the program's is
/// taken for a token. Its odd length spares nearly all of them a second look.
struct Token {
  using Cookie = std::array<char, 29>;

  Cookie cookie;
  std::array<uint8_t, 2> offer;
};

/// Those that one end has launched, with the tickets of the last few.
class Rounds {
public:
  static constexpr uint64_t depth = 4;

  void reset() { launched_.store(0, std::memory_order_relaxed); }
  void publish(uint64_t rounds, uint64_t ticket) {
    for (uint64_t round = launched_.load(std::memory_order_relaxed); round < rounds; ++round) {
      tickets_[round % depth] = ticket;
    }
    launched_.store(rounds, std::memory_order_release);
  }
  [[nodiscard]] bool finished(uint64_t round, const Peer &launcher) const {
    return launched_.load(std::memory_order_acquire) > round &&
           launcher.finished(tickets_[round % depth]);
  }

private:
  std::atomic<uint64_t> launched_;
  std::array<uint64_t, depth> tickets_;
};

/// Device memory of the sender's. To that process itself, the offset is an address.
struct Exported {
  ExportSlot slot;
  ptrdiff_t offset;
};

struct alignas(128) Offer {
  enum class State : uint8_t { offered, claimed, redirected, abandoned };

  /// It is free once both ends have let go.
  std::atomic<uint8_t> holders;
  std::atomic<State> state;
  /// The receiver says that it will never reach this sender's GPU.
  std::atomic<bool> unreachable;
  bool on_device;
  Backend backend;
  Token token;
  uint16_t generation;
  int sender;
  uint64_t bytes;
  SegmentAddress page;
  /// A word with which the receiver tries its reads.
  Exported proof;

  /// These hold from the first filled round on. The buffer itself takes one round.
  Exported source;
  bool is_passage;
  uint64_t round_bytes;
  Strides strides;

  alignas(64) Rounds filled;
  alignas(64) Rounds drained;

  bool change(State from, State to) { return state.compare_exchange_strong(from, to); }
  [[nodiscard]] uint64_t rounds() const { return divide_up(bytes, round_bytes); }
  [[nodiscard]] size_t bytes_in(uint64_t round, size_t end) const {
    return std::min(round_bytes, end - std::min(end, round * round_bytes));
  }
  [[nodiscard]] size_t offset_in_passage(uint64_t round) const {
    return round % Rounds::depth * round_bytes;
  }
};

/// Each process has one, in memory that the node's others can open.
struct Mailbox {
  /// Set after the next three, once every receive of that process would know a token.
  std::atomic<bool> accepts;
  Token::Cookie cookie;
  uint64_t gpu;
  SegmentAddress page;

  alignas(64) std::atomic<unsigned> next_offer;
  std::array<Offer, gpuccl_offer_tags> offers;

  /// Null if the next few are in use.
  Offer *take_offer() {
    for (int tries = 0; tries < 8; ++tries) {
      const auto index = static_cast<uint16_t>(next_offer++ % offers.size());
      Offer &offer = offers[index];
      if (uint8_t free = 0; offer.holders.compare_exchange_strong(free, 2)) {
        offer.token = {cookie, same_bits<decltype(Token::offer)>(index)};
        offer.state.store(Offer::State::offered, std::memory_order_relaxed);
        offer.unreachable.store(false, std::memory_order_relaxed);
        offer.filled.reset();
        offer.drained.reset();
        return &offer;
      }
    }
    return nullptr;
  }
  /// Null if it is the program's own message.
  Offer *offer_of(const Token &token) {
    return token.cookie == cookie && accepts ? &offers.at(same_bits<uint16_t>(token.offer))
                                             : nullptr;
  }
};

} // namespace gpuccl::p2p
