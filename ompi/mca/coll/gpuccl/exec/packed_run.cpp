#include "exec/packed_run.hpp"

namespace gpuccl {

// Any other call in place gets a copy of its input. Only its root knows of a Reduce in place.
bool PackedRun::works_in_place(const Collective &collective) {
  return collective.call.kind == gpuccl_bcast ||
         (collective.in_place && collective.call.kind == gpuccl_allreduce);
}

bool PackedRun::suits_host_peer(const Packer &packer, const Collective &collective,
                                size_t block_bytes) {
  const auto suits = [&](Side side) {
    return packer.on_device(side) && packer.even_blocks(side, block_bytes) != nullptr &&
           packer.shape(side).blocks * block_bytes <= HostPeer::most_bytes;
  };
  return !packer.bypasses_queue() && !collective.facts.has_holes && suits(send_side) &&
         suits(recv_side);
}

PackedRun::PackedRun(MessageContext &context, Packer &packer, const Collective &collective,
                     const ScheduleProgram &program, size_t block_bytes, HostPeer *peer)
    : context_(context), packer_(packer), peer_(peer),
      program_(program), call_{.reduction = *collective.reduction, .block_bytes = block_bytes} {
  const bool in_place = program.shape.in_place;
  input_ = place(send_side, in_place || !collective.in_place);
  output_ = in_place && input_.data != nullptr ? input_ : place(recv_side, true);
  // A Scatter's root in place has no receive buffer, but its schedule is not made for that.
  if (collective.call.kind == gpuccl_scatter && output_.data == nullptr) {
    output_ = packer.take(block_bytes);
  }
  call_.input = input_.data != nullptr ? input_.data : output_.data;
  call_.output = output_.data;
  if (peer == nullptr) {
    copy_all(send_side, input_);
  } else {
    peer->start({packer.even_blocks(send_side, block_bytes), input_.bytes},
                {packer.even_blocks(recv_side, block_bytes), output_.bytes}, packer.queue());
  }
}

net::Span PackedRun::place(Side side, bool may_be_own) {
  const size_t bytes = packer_.shape(side).blocks * call_.block_bytes;
  char *const own = may_be_own && !packer_.on_device(side)
                        ? packer_.even_blocks(side, call_.block_bytes)
                        : nullptr;
  return bytes == 0 || own != nullptr ? net::Span{own, bytes} : packer_.take(bytes);
}

void PackedRun::copy_all(Side side, const net::Span &packed) {
  const BufferShape shape = packer_.shape(side);
  if (packed.block == nullptr || shape.blocks == 0) {
    return;
  }
  if (packer_.even_blocks(side, call_.block_bytes) != nullptr) {
    packer_.copy(side, 0, 0, packed);
  } else {
    for (int block = 0; block < shape.blocks; ++block) {
      const net::Span padded = packed.part(block * call_.block_bytes, call_.block_bytes);
      const size_t bytes = shape.bytes_of(block);
      packer_.copy(side, block, 0, padded.part(0, bytes));
      if (side == send_side) { // It is reduced too, and what was there before might trap.
        std::fill(padded.data + bytes, padded.data + padded.bytes, 0);
      }
    }
  }
  ticket_ = packer_.launch();
}

bool PackedRun::packed() {
  return peer_ != nullptr ? peer_->receive({input_.data, input_.bytes}) : packer_.finished(ticket_);
}

void PackedRun::unpack() {
  unpacking_ = true;
  peer_ != nullptr ? peer_->send({output_.data, output_.bytes}) : copy_all(recv_side, output_);
}

bool PackedRun::advance() {
  if (!run_ && packed()) {
    run_.emplace(context_, program_, call_);
  }
  if (run_ && !unpacking_ && run_->advance()) {
    unpack();
  }
  return unpacking_ && (peer_ != nullptr ? peer_->finished() : packer_.finished(ticket_));
}

} // namespace gpuccl
