// Copies between a call's buffers and the slots of messages.
#pragma once

#include "core/description.hpp"
#include "exec/block_packer.hpp"
#include "transport/net/transport.hpp"

namespace gpuccl {

class Packer : public BlockPacker {
public:
  /// `gpu` is null if both buffers are on the host, or if the process's GPU does not hold them.
  Packer(const Collective &collective, Description &description, Gpu *gpu, Queue queue);

  [[nodiscard]] bool on_device(Side side) const {
    return description_.buffers[side].bytes > 0 && collective_.location(side).on_device();
  }
  /// Whether one kernel cannot do that buffer. Its blocks can then only be copied from their start.
  [[nodiscard]] bool goes_by_pieces(Side side) const {
    return on_device(side) && (gpu() == nullptr || collective_.location(side).mixed);
  }
  /// Whether the default stream's work must be done first, even for that queue.
  [[nodiscard]] bool bypasses_queue() const { return takes_turns(); }
  [[nodiscard]] BufferShape shape(Side side) const { return description_.shape(side); }
  /// Null if that block lies in pieces.
  [[nodiscard]] char *address_of(Side side, int block) const;
  /// As the Collective's, and null if it goes by pieces.
  [[nodiscard]] char *even_blocks(Side side, size_t block_bytes) const {
    return goes_by_pieces(side) ? nullptr : collective_.even_blocks(side, block_bytes);
  }

  /// Host memory for the copies.
  net::Span take(size_t bytes);
  /// From the send buffer, or to the receive buffer. Follow with launch().
  void copy(Side side, int block, size_t offset, const net::Span &packed) {
    move_block(side == send_side ? Way::pack : Way::unpack, side, block, offset, packed);
  }
  /// From either buffer.
  void read(Side side, int block, const net::Span &packed) {
    move_block(Way::pack, side, block, 0, packed);
  }
  /// Both buffers must be on the device, and not go by pieces.
  void copy_within(int send_block, int recv_block, size_t bytes);

private:
  void move_block(Way way, Side side, int block, size_t offset, const net::Span &packed);

  const Collective &collective_;
  const Description &description_;
  std::vector<std::shared_ptr<const PoolBlock>> tables_;
};

} // namespace gpuccl
