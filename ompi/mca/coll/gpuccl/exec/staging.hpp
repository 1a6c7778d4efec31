// A call's buffers as Open MPI can take them: on the host, and where that matters, packed. Ranks
// need not agree on this.
#pragma once

#include "core/element_buffer.hpp"
#include "exec/packer.hpp"

namespace gpuccl {

/// The default stream's work must be done. Nothing waits.
class Staging {
public:
  /// `gpu` is as for a Packer.
  Staging(const Collective &collective, Gpu *gpu) : collective_(collective), gpu_(gpu) {}

  /// Gives that buffer's blocks room in host memory, one after another.
  void allocate(Side side);
  [[nodiscard]] bool has(Side side) const { return !rooms_[side].starts.empty(); }
  [[nodiscard]] net::Span block(Side side, int index) const;
  /// Copies a block of either buffer to that room, and a block of the receive buffer from it.
  void copy_in(Side side, int index, const net::Span &room) { packer().read(side, index, room); }
  void copy_out(int index, const net::Span &room) { packer().copy(recv_side, index, 0, room); }
  /// Launches the copies so far, and says whether they are done.
  bool copied() { return !packer_ || packer_->finished(packer_->launch()); }

  /// For a reduction, whose operation needs the datatype's own layout: starts the copies in, and
  /// returns the call on the host. Follow with copied() and lay_out_operands().
  gpuccl_call stage_reduction();
  void lay_out_operands();
  /// Follow with copied().
  void return_result();

private:
  struct Room {
    net::Span packed;
    /// Of each block, and then the end.
    std::vector<size_t> starts;
    /// The same as elements, if packed ones would not lie as the datatype says.
    ElementBuffer elements;
  };

  Packer &packer();
  [[nodiscard]] const Buffer &buffer(Side side) const { return collective_.buffer(side); }
  [[nodiscard]] bool is_read(Side side) const {
    return side == send_side || collective_.call.kind == gpuccl_reduce_local;
  }
  char *stage_operand(Side side);

  const Collective &collective_;
  Gpu *gpu_;
  std::optional<Description> description_;
  std::optional<Packer> packer_;
  std::array<Room, 2> rooms_;
};

} // namespace gpuccl
