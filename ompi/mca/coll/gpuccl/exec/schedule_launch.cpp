#include "exec/schedule_launch.hpp"

#include "core/collective.hpp"
#include "kernels/arithmetic/combine.hpp"
#include "kernels/program/program.hpp"
#include "plan/algorithms/patterns.hpp"

#include <cstring>

namespace gpuccl {
namespace {

/// A peer that waits for this GPU cannot arrive until the kernel leaves, and a block's other lanes
/// cannot move until this one gives way.
constexpr uint32_t short_spin_limit = 8;

bool is_proxied(const Execution &execution, const Connection &end) {
  return end.messages > 0 && execution.is_proxied(end.link);
}

template <class Item>
std::shared_ptr<const PoolBlock> pinned_copy(Gpu &gpu, std::span<const Item> items) {
  std::shared_ptr<PoolBlock> block = gpu.slot_pool(false).take(items.size_bytes());
  std::memcpy(block->data(), items.data(), items.size_bytes());
  return block;
}

// A power of two loses nothing, and keeps the partial sums of the narrowest floats in range.
void divide_sum(Execution &execution, int ranks) {
  const gpuccl_element element = execution.reduction.element;
  const bool may_overflow = element == GPUCCL_ELEMENT_F16 || element == GPUCCL_ELEMENT_F8_E4M3 ||
                            element == GPUCCL_ELEMENT_F8_E5M2;
  execution.reduction.op = GPUCCL_OPERATOR_SUM;
  execution.operand_divisor =
      may_overflow ? static_cast<float>(std::bit_ceil(static_cast<unsigned>(ranks))) : 1;
  execution.result_divisor = static_cast<float>(ranks) / execution.operand_divisor;
}

} // namespace

void hand_lanes_to(net::LaneProxy &proxy, const ScheduleProgram &program,
                   const Execution &execution) {
  for (unsigned lane = 0; lane < program.lanes.size(); ++lane) {
    const ScheduleProgram::LaneTraffic &traffic = program.lanes[lane];
    if (is_proxied(execution, traffic.from_end)) {
      proxy.add({lane, false, traffic.from.rank, lane, traffic.received_chunks, traffic.listed});
    }
    if (is_proxied(execution, traffic.to_end)) {
      proxy.add({lane, true, traffic.to.rank, static_cast<unsigned>(traffic.to.lane),
                 traffic.message_chunks, traffic.listed});
    }
  }
}

std::optional<ScheduleCall> ScheduleCall::in_own_buffers(const Collective &collective,
                                                         size_t block_bytes) {
  ScheduleCall call{*collective.reduction, collective.even_blocks(send_side, block_bytes),
                    collective.even_blocks(recv_side, block_bytes), block_bytes};
  if ((call.input != nullptr || collective.send.blocks() == 0) &&
      (call.output != nullptr || collective.recv.blocks() == 0)) {
    return call;
  }
  // In place, the result of a Reduce_scatter may lie over more than the first block.
  if (collective.has_even_blocks() || (collective.in_place && reduces(collective.call.kind))) {
    return {};
  }
  for (const Side side : {send_side, recv_side}) {
    const Buffer &buffer = collective.buffer(side);
    call.input_spans = call.spans.size();
    char *first = nullptr;
    for (int index = 0; index < buffer.blocks(); ++index) {
      const Block block = buffer.block(index);
      if (block.count > 0 && !block.contiguous()) {
        return {};
      }
      first = first == nullptr && block.bytes() > 0 ? block.first() : first;
      call.spans.push_back({block.bytes() > 0 ? block.first() - first : 0, block.bytes()});
    }
    side == send_side ? call.input = first : call.output = first;
  }
  return call;
}

bool ScheduleLaunch::supports(Reduction reduction) {
  return Combiners::index_of(reduction) < Combiners::count;
}

Execution plan_execution(const ScheduleProgram &program, const SlotOptions &slot_options,
                         const ScheduleCall &call) {
  const ScheduleLayout layout(program.shape, slot_options, call.block_bytes);

  if (program.lane_instructions + 1 >= slice_generations ||
      layout.slices > INT32_MAX / std::max(program.lane_instructions, 1U)) {
    throw DeviceError("the schedule has too many steps for the executor");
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
  execution.proxy_slot_bytes = layout.proxy_slot_bytes;
  execution.slots = layout.slots;

  execution.spin_limit = call.spin_limit;
  execution.lanes = static_cast<uint16_t>(program.lanes.size());
  execution.combiner = static_cast<uint8_t>(Combiners::index_of(call.reduction));
  execution.reduction = call.reduction;
  execution.operand_divisor = execution.result_divisor = 1;
  if (call.reduction.op == GPUCCL_OPERATOR_AVERAGE) {
    divide_sum(execution, program.shape.ranks);
  }
  execution.protocol = slot_options.protocol;

  return execution;
}

ScheduleLaunch::ScheduleLaunch(Gpu &gpu, ExecutorEnds &ends, const ScheduleProgram &program,
                               const SlotOptions &slot_options, const ScheduleCall &call,
                               const DirectMemory &direct)
    : execution(plan_execution(program, slot_options, call)) {
  gpu.require_kernels();
  if (!supports(call.reduction)) {
    throw DeviceError("the executor lacks this reduction");
  }
  if (ends.state == nullptr) {
    throw DeviceError("the connections have no device memory");
  }
  table = program.id != 0 ? gpu.table(program.id, program.table.data(),
                                      program.table.size() * sizeof(Instruction))
                          : pinned_copy(gpu, std::span(program.table));
  execution.table = reinterpret_cast<const Instruction *>(table->data());
  if (!call.spans.empty()) {
    spans = pinned_copy(gpu, std::span(call.spans));
    execution.spans = reinterpret_cast<const BlockSpan *>(spans->data());
    execution.input_spans = call.input_spans;
  }
  const std::vector<char *> &inboxes = ends.inboxes.at(static_cast<size_t>(slot_options.medium));
  std::ranges::copy(inboxes, execution.inboxes);
  if (const std::vector<char *> &on_host = ends.inboxes.back(); ends.host_links != 0) {
    execution.host_links = ends.host_links;
    execution.host_inbox = on_host[ends.rank];
    for (size_t link = 0; link < inboxes.size(); ++link) {
      execution.inboxes[link] = (ends.host_links >> link & 1) != 0 ? on_host[link] : inboxes[link];
    }
  }

  execution.state = ends.state;
  execution.slots_offset = ends.slots_offset;
  execution.signals_offset = ends.signals_offset;
  execution.rank = ends.rank;
  // A rank that is connected only to itself may still have mates, which a proxy then serves.
  execution.ranks = inboxes.size() > 1 ? inboxes.size() : 0;
  execution.by_copy_engine = slot_options.by_copy_engine;
  take_scratch(gpu, ends);
  take_boxes(gpu, ends, program, direct);
  size_blocks(gpu.device().facts(), ends);
}

void ScheduleLaunch::take_scratch(Gpu &gpu, ExecutorEnds &ends) {
  const size_t bytes = size_t{scratch_sets} * execution.scratch_chunks * execution.slice_bytes;
  if (bytes > 0) {
    scratch = ends.scratch.lock();
    if (scratch == nullptr || scratch->bytes < bytes) {
      ends.scratch = scratch = gpu.slab().take(bytes);
    }
    execution.scratch = scratch->data();
  }
}

void ScheduleLaunch::take_boxes(Gpu &gpu, ExecutorEnds &ends, const ScheduleProgram &program,
                                const DirectMemory &direct) {
  size_t outboxes = execution.by_copy_engine ? execution.lanes : 0;
  size_t first_inbox = execution.lanes;
  size_t inboxes_end = 0;
  for (size_t lane = 0; lane < program.lanes.size(); ++lane) {
    if (const Connection &to = program.lanes[lane].to_end; is_proxied(execution, to)) {
      outboxes = std::max(outboxes, lane + 1);
      proxies_mates |= to.link != Connection::to_proxy;
    }
    if (const Connection &from = program.lanes[lane].from_end; is_proxied(execution, from)) {
      first_inbox = std::min(first_inbox, lane);
      inboxes_end = lane + 1;
      proxies_mates |= from.link != Connection::to_proxy;
    }
  }
  // The inboxes of the first lanes, if those have none, lie over the outboxes.
  const size_t lane_bytes = size_t{execution.slots} * execution.proxy_slot_bytes;
  const size_t inboxes_at = outboxes - std::min(first_inbox, outboxes);
  const size_t bytes = std::max(outboxes, inboxes_at + inboxes_end) * lane_bytes;
  if (bytes == 0) {
    return;
  }
  // What goes to a rank of this node needs host memory.
  const bool tries_device = execution.by_copy_engine || (direct && !proxies_mates);
  std::weak_ptr<const net::Span> &shared = ends.boxes.at(tries_device ? 1 : 0);
  boxes = shared.lock();
  if (boxes == nullptr || boxes->bytes < bytes) {
    net::Span span = tries_device && !execution.by_copy_engine ? direct(bytes) : net::Span{};
    if (span.block == nullptr) {
      span.block = gpu.slot_pool(execution.by_copy_engine).take(bytes);
      span = {span.block->data(), span.block->bytes(), span.block};
    }
    shared = boxes = std::make_shared<net::Span>(std::move(span));
  }
  if (ends.proxy_signals == nullptr) {
    ends.proxy_signals = gpu.slot_pool(false).take(sizeof(ProxySignals));
    std::fill_n(ends.proxy_signals->data(), sizeof(ProxySignals), 0);
  }
  execution.proxy_signals = reinterpret_cast<ProxySignals *>(ends.proxy_signals->data());
  execution.outboxes = boxes->data;
  execution.proxy_inboxes = boxes->data + inboxes_at * lane_bytes;
}

// Narrow blocks finish a small hop sooner, and more of them run at once.
void ScheduleLaunch::size_blocks(const DeviceFacts &facts, const ExecutorEnds &ends) {
  constexpr unsigned granule = executor_thread_granule;
  const bool spins = ends.spinning_blocks > 0;
  execution.blocks =
      spins ? std::min<unsigned>(execution.lanes, ends.spinning_blocks) : execution.lanes;
  const unsigned on_each =
      divide_up(execution.blocks * (ends.takes_turns ? 1 : ends.sharers), facts.multiprocessors);
  const unsigned threads =
      std::min(executor_threads / on_each,
               round_up(busy_threads(execution.protocol, execution.slice_bytes), granule));
  // The exchange of headers takes sync threads and workers.
  execution.threads =
      std::max(threads / granule * granule, granule + (spins ? stream::sync_threads : 0));
  if (execution.blocks < execution.lanes || (ends.takes_turns && !spins)) {
    execution.spin_limit = std::min(execution.spin_limit, short_spin_limit);
  }
}

} // namespace gpuccl
