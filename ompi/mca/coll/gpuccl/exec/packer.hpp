// Copies between a call's buffers, whatever their memory and datatypes, and the slots of messages.
#pragma once

#include "core/description.hpp"
#include "exec/launcher.hpp"
#include "transport/net/transport.hpp"

namespace gpuccl {

class Packer {
public:
  /// `gpu` is null if both buffers are on the host, or if the process's GPU does not hold them.
  Packer(const Collective &collective, Description &description, Gpu *gpu, Queue queue);

  [[nodiscard]] bool on_device(Side side) const {
    return description_.buffers[side].bytes > 0 && collective_.location(side).on_device();
  }
  /// Null unless its kernels work.
  [[nodiscard]] Gpu *gpu() const { return gpu_; }
  /// Whether one kernel cannot do that buffer. Its blocks can then only be copied from their start.
  [[nodiscard]] bool goes_by_pieces(Side side) const {
    return on_device(side) && (gpu_ == nullptr || collective_.location(side).mixed);
  }
  /// Whether the default stream's work must be done first, even for that queue.
  [[nodiscard]] bool bypasses_queue() const { return takes_turns_; }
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
    move({side, block, offset, side == send_side}, packed);
  }
  /// From either buffer.
  void read(Side side, int block, const net::Span &packed) { move({side, block, 0, true}, packed); }
  /// Both buffers must be on the device, and not go by pieces.
  void copy_within(int send_block, int recv_block, size_t bytes);
  /// Returns the ticket of all copies so far.
  uint64_t launch();
  [[nodiscard]] Queue queue() const { return queue_; }
  bool finished(uint64_t ticket);
  [[nodiscard]] bool at_rest() const { return gpu_ == nullptr || gpu_->self().finished(ticket_); }

private:
  struct Part {
    Side side;
    int block;
    size_t offset;
    bool reads;
  };

  Launcher &launcher(bool on_device);
  [[nodiscard]] Block block_of(const Part &part) const;
  void move(const Part &part, const net::Span &packed);
  void move_on_host(const Part &part, const net::Span &packed);
  void move_on_device(const Part &part, const net::Span &packed);
  void bounce(const Part &part, const net::Span &packed);
  void move_by_pieces(const Part &part, const net::Span &packed);

  const Collective &collective_;
  const Description &description_;
  Gpu *gpu_ = nullptr;
  Queue queue_;
  /// With other processes on the GPU. A kernel then costs a switch, which a copy engine does not.
  bool takes_turns_ = false;
  bool engine_is_copying_ = false;
  std::vector<std::shared_ptr<const PoolBlock>> tables_;
  /// For the CPU and for the GPU. They are large, and most calls need neither.
  std::array<std::unique_ptr<Launcher>, 2> launchers_;
  uint64_t ticket_ = 0;
  TicketWatch watch_;
};

} // namespace gpuccl
