#include "engine/relay_run.hpp"

#include "schedule/cost_model.hpp"

namespace gpuccl {

RelayRun::RelayRun(const Node &node, const OwnOffer &own, const Binding &binding,
                   Reduction reduction)
    : gpu_(*own.gpu()), reduction_(reduction) {
  relay_.send = own.buffer(send_side).first;
  relay_.recv = own.buffer(recv_side).first;
  relay_.bytes = own.block_bytes();
  relay_.rank = static_cast<uint8_t>(node.rank);
  relay_.ranks = static_cast<uint8_t>(node.ranks());
  uint32_t blocks = UINT32_MAX;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const auto confirmation = node.board->ballot<Confirmation>(rank);
    relay_.epoch = std::max(relay_.epoch, confirmation.arena_epoch);
    blocks = std::min(blocks, confirmation.relay_blocks);
    relay_.arenas[rank] = binding.base(rank, send_side) - sizeof(ArenaControl);
  }
  const DeviceFacts &facts = gpu_.device().facts();
  const bool takes_turns =
      facts.time_sliced && binding.confirmation().relay_blocks < facts.relay_blocks;
  cost::shape_relay(relay_, !reduction.copies(), blocks, Gpu::arena_data_bytes, takes_turns);
  gpu_.arena_epoch() = relay_.next_epoch();
  ticket_ = gpu_.launch(Queue::default_stream, reduction_, relay_);
}

bool RelayRun::advance() {
  if (!watch_.finished(&gpu_, ticket_)) {
    return false;
  }
  if (!gpu_.self().stalled(ticket_)) {
    return true;
  }
  ticket_ = gpu_.launch(Queue::default_stream, reduction_, relay_);
  return false;
}

} // namespace gpuccl
