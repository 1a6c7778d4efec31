#include "engine/relay_run.hpp"

#include "schedule/cost_model.hpp"

namespace gpuccl {

RelayRun::RelayRun(const Node &node, const Agreed &agreed, const Confirmation &own, Queue queue)
    : gpu_(*agreed.own().gpu()), reduction_(agreed.own().description().reduction), queue_(queue) {
  const Description &description = agreed.own().description();
  relay_.send = description.buffers[send_side].first;
  relay_.recv = description.buffers[recv_side].first;
  relay_.bytes = description.signature.block_bytes;
  relay_.rank = static_cast<uint8_t>(node.rank);
  relay_.ranks = static_cast<uint8_t>(node.ranks());
  uint32_t blocks = UINT32_MAX;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const auto confirmation = node.board->ballot<Confirmation>(rank);
    relay_.epoch = std::max(relay_.epoch, confirmation.arena_epoch);
    blocks = std::min(blocks, confirmation.relay_blocks);
    relay_.arenas[rank] = agreed.bases[rank][send_side] - sizeof(ArenaControl);
  }
  const DeviceFacts &facts = gpu_.device().facts();
  const bool takes_turns = facts.time_sliced && own.relay_blocks < facts.relay_blocks();
  cost::shape_relay(relay_, !reduction_.copies(), blocks, Gpu::arena_data_bytes, takes_turns);
  gpu_.arena_epoch() = relay_.next_epoch();
  ticket_ = gpu_.launch(queue_, reduction_, relay_);
}

bool RelayRun::advance() {
  if (!watch_.finished(&gpu_, ticket_)) {
    return false;
  }
  if (!gpu_.self().stalled(ticket_)) {
    return true;
  }
  ticket_ = gpu_.launch(queue_, reduction_, relay_);
  return false;
}

} // namespace gpuccl
