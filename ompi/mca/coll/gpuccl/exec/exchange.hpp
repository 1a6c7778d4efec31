// Sends every block straight to its target, with no schedule: for blocks that are uneven or in
// pieces, and for small calls. A block opens with an eager message of its length, and a long one
// follows in pieces that are packed, sent and unpacked side by side. Only a window of peers is
// under way at once.
#pragma once

#include "connect/message_context.hpp"
#include "exec/packer.hpp"
#include "plan/peer_blocks.hpp"

namespace gpuccl {

class Exchange {
public:
  /// Unless it `serves_mates`, it leaves out the blocks that stay in this node.
  Exchange(MessageContext &context, Packer &packer, const Collective &collective,
           bool serves_mates);

  /// True once all blocks are in place, and all messages have left. Throws if one is too long.
  bool advance();
  /// Whether any piece has gone by device memory.
  [[nodiscard]] bool went_direct() const { return went_direct_; }

private:
  struct Piece {
    size_t offset;
    net::Span span;
    net::RequestHandle net_request{};
    /// It is in the second of its two steps: sending after packing, or unpacking after receiving.
    bool handed_on = false;
    bool flushed = false;
    /// Of the copy. Nothing until that has been launched.
    std::optional<uint64_t> ticket = 0;
  };
  struct Flow : PeerBlock {
    /// The whole block in host memory that the transport takes, if it is there.
    net::Span resident{};
    /// Only for receiving.
    net::RequestHandle opening{};
    bool active = false;
    size_t started = 0;
    std::vector<Piece> pieces{};

    [[nodiscard]] bool over() const { return active && started == bytes && pieces.empty(); }
  };

  void list(const Collective &collective, Side side, bool serves_mates);
  void keep_own_blocks();
  [[nodiscard]] bool is_eager(const Flow &flow) const {
    return flow.bytes <= context_.eager_bytes(flow.rank);
  }
  [[nodiscard]] static uint32_t index_of(const Piece &piece);
  net::Span take_room(const Flow &flow, size_t bytes, Side side);
  Piece &add_piece(Flow &flow, Side side);
  void send(Flow &flow);
  void open(Flow &flow);
  void receive(Flow &flow);
  bool advance_side(Side side);

  MessageContext &context_;
  Packer &packer_;
  std::array<std::vector<Flow>, 2> flows_;
  /// Flows before these are over.
  std::array<size_t, 2> first_open_{};
  /// The buffer is packed or unpacked all at once.
  std::array<bool, 2> whole_{};
  std::array<size_t, 2> pieces_per_flow_{};
  uint64_t ticket_ = 0;
  bool went_direct_ = false;
  bool packed_ = false;
  bool unpacking_ = false;
};

} // namespace gpuccl
