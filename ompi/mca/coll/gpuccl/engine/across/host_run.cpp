#include "engine/across/host_run.hpp"

#include "kernels/reductions.hpp"

namespace gpuccl {

Carriage network_carriage(size_t element_bytes) {
  // A message takes its host microseconds, so it is longer than within a node.
  return {.slice_bytes = 512 << 10,
          .inbox_bytes = 2 << 20,
          .by_network = true,
          .element_bytes = static_cast<uint32_t>(element_bytes)};
}

HostRun::HostRun(Conversation &conversation, const ScheduleProgram &program,
                 const ScheduleCall &call)
    : execution_(plan_execution(program, network_carriage(facts_of(call.reduction).element_bytes),
                                {{}, call.input, call.output, call.block_bytes})) {
  conversation.next_phase();
  Pool &pool = conversation.cluster().process.host_pool;
  const size_t box_bytes = size_t{execution_.lanes} * execution_.slots * execution_.slot_bytes;
  const size_t scratch_bytes =
      size_t{scratch_sets} * execution_.scratch_chunks * execution_.slice_bytes;
  room_ = pool.take(sizeof(Mailroom));
  boxes_ = pool.take(2 * box_bytes + scratch_bytes);

  auto &room = *reinterpret_cast<Mailroom *>(room_->data());
  std::fill_n(room.signals, execution_.lanes, Signals{});
  std::fill_n(room.stand_ins, execution_.lanes, Signals{});
  std::fill_n(room.states, execution_.lanes, LaneState{});
  execution_.device_room = execution_.inbox_room = execution_.proxy_room = &room;
  execution_.scratch = boxes_->data() + 2 * box_bytes;
  execution_.table = program.table.data();
  execution_.reduction = call.reduction;
  execution_.patience = 1;
  hand_lanes_to(proxy_.emplace(conversation, execution_, room), program, execution_,
                {boxes_->data(), 2 * box_bytes, boxes_});
}

// One lane's progress may let another go on.
bool HostRun::advance() {
  for (bool news = !std::exchange(started_, true) || proxy_->advance(); news;) {
    const bool moved = lanes_.advance();
    news = (proxy_->advance() || (moved && execution_.lanes > 1)) && !lanes_.finished();
  }
  return lanes_.finished() && proxy_->finished();
}

Vote::Vote(Conversation &conversation, uint64_t bits)
    : bits_(bits), run_(conversation, conversation.cluster().planning->vote_program(),
                        {{GPUCCL_ELEMENT_U64, GPUCCL_OPERATOR_BIT_OR},
                         reinterpret_cast<const char *>(&bits_),
                         reinterpret_cast<char *>(&bits_),
                         sizeof bits_}) {}

} // namespace gpuccl
