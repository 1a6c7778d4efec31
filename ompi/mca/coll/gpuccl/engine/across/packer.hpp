// Copies between a call's buffers, whatever their memory and datatypes, and plain host memory.
#pragma once

#include "engine/description.hpp"
#include "engine/launcher.hpp"
#include "transport/net/transport.hpp"

namespace gpuccl {

class Packer {
public:
  /// Readies the GPU for a call that has device buffers. Nothing, with a warning, if the kernels
  /// cannot work on those. The result must outlive the packer.
  static std::optional<std::vector<std::shared_ptr<const PoolBlock>>>
  prepare(const Collective &collective, Description &description, Gpu *gpu);

  /// `gpu` is null if both buffers are on the host. It `takes_turns` with other processes on it.
  Packer(const Collective &collective, const Description &description, Gpu *gpu, Queue queue,
         bool takes_turns)
      : collective_(collective), description_(description), gpu_(gpu), queue_(queue),
        takes_turns_(takes_turns) {}

  [[nodiscard]] bool on_device(Side side) const {
    return description_.buffers[side].bytes > 0 && collective_.location(side).on_device();
  }
  [[nodiscard]] BufferShape shape(Side side) const { return description_.shape(side); }
  /// Null if that block lies in pieces.
  [[nodiscard]] char *address_of(Side side, int block) const;
  /// The first block, if all have that size and follow each other. Otherwise null.
  [[nodiscard]] char *even_blocks(Side side, size_t block_bytes) const;

  /// Host memory that the copies can reach.
  net::Span take(size_t bytes);
  /// From the send buffer, or to the receive buffer. Follow with launch().
  void copy(Side side, int block, size_t offset, const net::Span &packed);
  /// Both buffers must be on the device.
  void copy_within(int send_block, int recv_block, size_t bytes);
  /// Returns the ticket of all copies so far.
  uint64_t launch();
  bool finished(uint64_t ticket) { return watch_.finished(gpu_, ticket); }
  [[nodiscard]] bool at_rest() const { return gpu_ == nullptr || gpu_->self().finished(ticket_); }

private:
  Launcher &launcher(bool on_device);

  const Collective &collective_;
  const Description &description_;
  Gpu *gpu_;
  Queue queue_;
  bool takes_turns_;
  /// For the CPU and for the GPU.
  std::array<std::optional<Launcher>, 2> launchers_;
  uint64_t ticket_ = 0;
  TicketWatch watch_;
};

} // namespace gpuccl
