#include "exec/host_run.hpp"

#include "kernels/arithmetic/reductions.hpp"

namespace gpuccl {

SlotOptions network_slots(const Connections &connections, const Cluster &cluster) {
  SlotOptions slot_options = network_slots(cluster.room);
  slot_options.medium = connections.has(Medium::device) ? Medium::device : Medium::host;
  return slot_options;
}

unsigned transports_of(const ScheduleLaunch &launch, const ScheduleProgram &program,
                       const Connections &connections) {
  const bool direct = launch.boxes != nullptr && launch.boxes->device() != nullptr;
  const unsigned to_mates =
      launch.proxies_mates ? unsigned{shm} : connections.transports_of(program);
  return (direct ? unsigned{gpudirect} : 0) | (program.peers.empty() ? 0 : to_mates);
}

HostRun::HostRun(MessageContext &context, const ScheduleProgram &program, const ScheduleCall &call)
    : execution_(
          plan_execution(program, proxied_slots(facts_of(call.reduction).element_bytes), call)) {
  context.next_phase();
  Pool &pool = context.cluster().process.host_pool;
  const size_t box_bytes =
      size_t{execution_.lanes} * execution_.slots * execution_.proxy_slot_bytes;
  const size_t scratch_bytes =
      size_t{scratch_sets} * execution_.scratch_chunks * execution_.slice_bytes;
  state_ = pool.take(sizeof(ExecutorState) + sizeof(ProxySignals));
  boxes_ = pool.take(2 * box_bytes + scratch_bytes);

  execution_.state = reinterpret_cast<ExecutorState *>(state_->data());
  execution_.proxy_signals = reinterpret_cast<ProxySignals *>(execution_.state + 1);
  std::fill_n(execution_.state->lanes, execution_.lanes, LaneState{});
  std::fill_n(execution_.proxy_signals->to_proxy, execution_.lanes, Signals{});
  std::fill_n(execution_.proxy_signals->from_proxy, execution_.lanes, Signals{});
  execution_.outboxes = boxes_->data();
  execution_.proxy_inboxes = boxes_->data() + box_bytes;
  execution_.scratch = boxes_->data() + 2 * box_bytes;
  execution_.table = program.table.data();

  execution_.spin_limit = 1;
  hand_lanes_to(proxy_.emplace(context, execution_, 0, boxes_), program, execution_);
}

// One lane's progress may let another go on.
bool HostRun::advance() {
  for (bool news = !std::exchange(started_, true) || proxy_->advance(); news;) {
    const bool moved = lanes_.advance();
    news = (proxy_->advance() || (moved && execution_.lanes > 1)) && !lanes_.finished();
  }
  return lanes_.finished() && proxy_->finished();
}

Vote::Vote(MessageContext &context, uint64_t bits)
    : bits_(bits), run_(context, context.cluster().planning->vote_program(),
                        {{GPUCCL_ELEMENT_U64, GPUCCL_OPERATOR_BIT_OR},
                         reinterpret_cast<const char *>(&bits_),
                         reinterpret_cast<char *>(&bits_),
                         sizeof bits_}) {}

} // namespace gpuccl
