#include "engine/schedule_run.hpp"

#include "kernels/combine.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

/// A peer that waits for this GPU cannot arrive until the kernel leaves.
constexpr uint32_t time_sliced_patience = 8;
constexpr unsigned polls_between_health_checks = 16384;

/// Calls `visit(lane, sends)`, in the order of the lanes.
template <class Visit>
void for_each_proxied_end(const ScheduleProgram &program, const Execution &execution, Visit visit) {
  for (unsigned lane = 0; lane < program.lanes.size(); ++lane) {
    const ScheduleProgram::LaneTraffic &traffic = program.lanes[lane];
    if (!traffic.received_chunks.empty() &&
        execution.links[traffic.from_link].mailroom == nullptr) {
      visit(lane, false);
    }
    if (!traffic.message_chunks.empty() && execution.links[traffic.to_link].mailroom == nullptr) {
      visit(lane, true);
    }
  }
}

} // namespace

void hand_lanes_to(net::LaneProxy &proxy, const ScheduleProgram &program, Execution &execution,
                   const net::Span &boxes) {
  proxy.set_boxes(boxes.block);
  execution.proxy_inboxes = boxes.data;
  execution.outboxes = boxes.data + boxes.bytes / 2;
  for_each_proxied_end(program, execution, [&](unsigned lane, bool sends) {
    const ScheduleProgram::LaneTraffic &traffic = program.lanes[lane];
    char *const slots =
        slots_of(execution, sends ? execution.outboxes : execution.proxy_inboxes, lane);
    if (sends) {
      proxy.add({lane, true, traffic.to.rank, static_cast<unsigned>(traffic.to.lane),
                 traffic.message_chunks, slots});
    } else {
      proxy.add({lane, false, traffic.from.rank, lane, traffic.received_chunks, slots});
    }
  });
}

bool ScheduleRun::supports(Reduction reduction) {
  return Combiners::index_of(reduction) < Combiners::count;
}

Execution plan_execution(const ScheduleProgram &program, const Carriage &carriage,
                         const ScheduleCall &call) {
  const ScheduleLayout layout(program.shape, carriage, call.block_bytes);
  const unsigned combiner = Combiners::index_of(call.reduction);
  if (combiner == Combiners::count) {
    throw DeviceError("the executor lacks this reduction");
  }
  if (program.peers.size() > max_links ||
      layout.slices > INT32_MAX / std::max(program.lane_instructions, 1U)) {
    throw DeviceError("the schedule has too many peers or steps for the executor");
  }
  Execution execution{};
  execution.lane_instructions = program.lane_instructions;
  execution.slices = call.block_bytes > 0 ? static_cast<uint32_t>(layout.slices) : 0;
  execution.input = const_cast<char *>(call.input);
  execution.output = call.output;
  execution.block_bytes = call.block_bytes;
  execution.chunk_bytes = layout.chunk_bytes;
  execution.slice_bytes = layout.slice_bytes;
  execution.scratch_chunks = program.shape.most_scratch_chunks;
  execution.slot_bytes = layout.slot_bytes;
  execution.slots = layout.slots;
  execution.inbox_offset =
      static_cast<int64_t>(layout.inboxes) - static_cast<int64_t>(data_bytes(carriage.medium));
  execution.patience = call.patience;
  execution.lanes = static_cast<uint16_t>(program.lanes.size());
  execution.combiner = static_cast<uint8_t>(combiner);
  execution.protocol = carriage.protocol;
  execution.link_count = static_cast<uint8_t>(program.peers.size());
  return execution;
}

ScheduleRun::ScheduleRun(Gpu &gpu, const ScheduleProgram &program, Carriage carriage,
                         const ScheduleCall &call)
    : gpu_(gpu), program_(program), call_(call), medium_(carriage.medium) {
  carriage.protocol = protocol_for(carriage, gpu.device().runtime().backend());
  execution_ = plan_execution(program, carriage, call);
  if (lane_positions(execution_) == 0) {
    return;
  }
  gpu.require_kernels();
  table_ = gpu.table(program.id, program.table.data(), program.table.size() * sizeof(Instruction));
  execution_.table = reinterpret_cast<const Instruction *>(table_->data());
  open_memory(carriage);
  size_blocks(call.sharers);
}

void ScheduleRun::open_memory(const Carriage &carriage) {
  keep_within_era(gpu_.arena_epoch(), lane_positions(execution_));
  execution_.epoch = gpu_.arena_epoch();
  char *arena = open_mailroom(gpu_, Medium::arena);
  execution_.device_room = mailroom_after(arena, Medium::arena);
  execution_.scratch = arena + ScheduleLayout::scratch;
  execution_.outboxes = arena + ScheduleLayout::outboxes;
  execution_.inbox_room = mailroom_after(open_mailroom(gpu_, medium_), medium_);
  execution_.proxy_room = execution_.device_room;
  execution_.proxy_inboxes = inbox_of(execution_, execution_.inbox_room, 0);
  if (carriage.by_copy_engine || carriage.by_network) {
    execution_.proxy_room = mailroom_after(open_mailroom(gpu_, Medium::window), Medium::window);
  }
  if (carriage.by_copy_engine) {
    proxy_.emplace(gpu_.device().copy_engine(), execution_,
                   *mailroom_after(gpu_.self().window(), Medium::window));
  }
}

// Narrow blocks finish a small hop sooner, and more of them run at once.
void ScheduleRun::size_blocks(unsigned sharers) {
  constexpr unsigned granule = executor_thread_granule;
  const DeviceFacts &facts = gpu_.device().facts();
  const bool takes_turns = facts.time_sliced && sharers > 1;
  const unsigned multiprocessors = facts.multiprocessors;
  const unsigned on_each =
      divide_up(execution_.lanes * (takes_turns ? 1 : sharers), multiprocessors);
  const unsigned threads =
      std::min({executor_threads / std::max(on_each, 1U),
                round_up(busy_threads(execution_.protocol, execution_.slice_bytes), granule)});
  execution_.threads = static_cast<uint16_t>(std::max(threads / granule, 1U) * granule);
  execution_.patience =
      takes_turns ? std::min(call_.patience, time_sliced_patience) : call_.patience;
}

void ScheduleRun::start(std::span<const PeerEnd> ends, Queue queue) {
  if (lane_positions(execution_) == 0) {
    return;
  }
  if (proxy_) {
    hand_to_proxy(ends);
  } else {
    std::ranges::transform(program_.peers, execution_.links, [&](int rank) {
      return PeerLink{mailroom_after(ends[rank].data, medium_), ends[rank].epoch};
    });
  }
  begin(queue);
}

void ScheduleRun::link(const std::function<PeerEnd(int)> &end_of, unsigned sharers) {
  std::ranges::transform(program_.peers, execution_.links, [&](int rank) {
    const PeerEnd end = rank != LaneAddress::no_rank ? end_of(rank) : PeerEnd{};
    return PeerLink{end.data != nullptr ? mailroom_after(end.data, medium_) : nullptr, end.epoch};
  });
  size_blocks(sharers);
}

size_t ScheduleRun::box_bytes() const {
  size_t lanes = 0;
  for_each_proxied_end(program_, execution_, [&](unsigned lane, bool) { lanes = lane + 1; });
  return 2 * lanes * execution_.slots * execution_.slot_bytes;
}

void ScheduleRun::start(net::Courier &courier, const net::Span &boxes, Queue queue) {
  if (lane_positions(execution_) > 0) {
    Mailroom &room = *mailroom_after(gpu_.self().window(), Medium::window);
    hand_lanes_to(network_proxy_.emplace(courier, execution_, room), program_, execution_, boxes);
    begin(queue);
  }
}

void ScheduleRun::begin(Queue queue) {
  gpu_.arena_epoch() = execution_.epoch + lane_positions(execution_);
  queue_ = queue;
  launch();
}

void ScheduleRun::hand_to_proxy(std::span<const PeerEnd> ends) {
  const auto end_at = [&](LaneAddress address) {
    const PeerEnd &end = ends[address.rank];
    return CopyProxy::End{
        &mailroom_after(end.peer->window(), Medium::window)->signals[address.lane], end.epoch};
  };
  for (unsigned lane = 0; lane < program_.lanes.size(); ++lane) {
    const ScheduleProgram::LaneTraffic &traffic = program_.lanes[lane];
    CopyProxy::Route route{lane, traffic.message_chunks,
                           credits_for(execution_, traffic.received_chunks.size())};
    if (!traffic.message_chunks.empty()) {
      route.to = end_at(traffic.to);
      route.inbox = inbox_of(execution_, mailroom_after(ends[traffic.to.rank].data, medium_),
                             traffic.to.lane);
    }
    if (route.credits > 0) {
      route.from = end_at(traffic.from);
    }
    proxy_->serve(route);
  }
}

void ScheduleRun::launch() {
  execution_.resumes = launches_++ > 0;
  ticket_ = gpu_.launch(queue_, call_.reduction, execution_);
}

bool ScheduleRun::advance() {
  if (network_proxy_) {
    network_proxy_->advance();
  }
  const bool carried = proxy_ ? proxy_->advance() : !network_proxy_ || network_proxy_->finished();
  if (!carried && ++proxy_polls_ % polls_between_health_checks == 0) {
    gpu_.device().check_health();
  }
  if (ticket_ != 0 && watch_.finished(&gpu_, ticket_)) {
    if (gpu_.self().stalled(ticket_)) {
      launch();
    } else {
      ticket_ = 0;
    }
  }
  return carried && ticket_ == 0;
}

} // namespace gpuccl
