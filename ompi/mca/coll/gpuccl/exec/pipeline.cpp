#include "exec/pipeline.hpp"
#include "device/cpu/gpu_arithmetic.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl {
namespace {

using Counter = ControlSegment::Counter;

constexpr size_t slots = Binding::passage_slots;

} // namespace

Pipeline::Pipeline(Node &node, CallBatch batch, Binding &binding, Queue queue, Replay &replay)
    : node_(node), batch_(batch), binding_(binding), queue_(queue), replay_(replay),
      earlier_rounds_(node.rounds) {
  static_assert(slots == 2 * depth);
  for (const Agreed *agreed : batch) {
    passers_ |= agreed->plan.passing_ranks;
    const Servers &servers = agreed->plan.servers;
    for (const int rank : std::span(servers.ranks).first(servers.count)) {
      servers_ |= uint64_t{1} << rank;
    }
  }
  if (batch.size() == 1 && passers_ != 0) {
    size_rounds(batch.front()->plan);
  }
  node.rounds += rounds_;
  passing_steps_ = (passers_ >> node.rank & 1) != 0 ? rounds_ + depth : 0;
  serving_steps_ = (servers_ >> node.rank & 1) != 0 ? rounds_ : 0;
}

bool Pipeline::has_room(CallBatch batch, const NodePlan &plan) {
  return batch.front()->plan.may_share() && plan.may_share() &&
         batch.back()->passage_end() + plan.passage_bytes <= Peer::window_bytes / slots;
}

Pipeline::Passage Pipeline::passage_of(int rank, Access access) const {
  if (access == Access::window) {
    return {0, Peer::window_bytes / slots};
  }
  const auto confirmation = node_.control->ballot<Confirmation>(rank);
  return {confirmation.passage_offset,
          confirmation.passage_bytes / slots / NodePlan::granule * NodePlan::granule};
}

void Pipeline::size_rounds(const NodePlan &plan) {
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    for (const Side side : {send_side, recv_side}) {
      if (const Access access = plan.access[rank][side]; access >= Access::arena) {
        const size_t room = passage_of(rank, access).slot_bytes / plan.offer(rank).blocks[side];
        round_bytes_ = std::min(round_bytes_, room / NodePlan::granule * NodePlan::granule);
      }
    }
  }
  rounds_ = divide_up(plan.longest_bytes, round_bytes_);
}

bool Pipeline::advance() {
  advance_passing();
  advance_serving();
  if (!watch_.finished(binding_.gpu(), last_ticket_)) {
    return false;
  }
  return passed_ == passing_steps_ && all_done(Counter::served, servers_, rounds_ - 1);
}

// Step k fills round k, after it has drained the round that used those slots before.
void Pipeline::advance_passing() {
  for (; passed_ < passing_steps_ &&
         (passed_ < depth || all_done(Counter::served, servers_, passed_ - depth));
       ++passed_) {
    if (!engine_is_copying_) {
      last_ticket_ = std::max(last_ticket_, drain_and_fill(passed_));
    }
    if (engine_is_copying_ && !binding_.gpu()->device().copy_engine().idle()) {
      return;
    }
    engine_is_copying_ = false;
    if (passed_ < rounds_) {
      node_.control->promise(Counter::ready, earlier_rounds_ + passed_, last_ticket_);
    }
  }
}

void Pipeline::advance_serving() {
  for (; served_ < serving_steps_ && all_done(Counter::ready, passers_, served_); ++served_) {
    last_ticket_ = std::max(last_ticket_, serve_round(served_));
    node_.control->promise(Counter::served, earlier_rounds_ + served_, last_ticket_);
  }
}

bool Pipeline::all_done(Counter counter, uint64_t ranks, uint64_t round) const {
  bool all = true;
  for (; ranks != 0; ranks &= ranks - 1) {
    const int rank = std::countr_zero(ranks);
    const auto ticket = node_.control->promised(counter, rank, earlier_rounds_ + round);
    all &= ticket && node_.peer(rank).finished(*ticket);
  }
  return all;
}

View Pipeline::view(const Agreed &agreed, int rank, char *base, const BufferShape &shape, Side side,
                    uint64_t round) const {
  const Access access = agreed.plan.access[rank][side];
  if (access < Access::arena) {
    return View::in_place(base, shape, round * round_bytes_);
  }
  const Passage passage = passage_of(rank, access);
  char *slot = base + passage.offset + (side * depth + round % depth) * passage.slot_bytes;
  return {View::Order::even, slot + agreed.passage_offset,
          std::min(round_bytes_, agreed.plan.longest_bytes), 0, &shape};
}

void Pipeline::pass(const Agreed &agreed, Side side, uint64_t round, BatchWriter &writer) {
  const OwnDescriptor &own = agreed.own();
  const Access access = agreed.plan.access[node_.rank][side];
  if (access < Access::arena) {
    return;
  }
  const Description &description = own.description();
  // A reduction of one source is a copy that leaves the holes of its elements alone.
  writer.switch_to(description.facts.has_holes ? description.reduction : Reduction{});
  const BufferShape shape = description.shape(side);
  const View slot = view(agreed, node_.rank, agreed.own_passages[side], shape, side, round);
  const PipelineRound range{{}, {}, round * round_bytes_, round_bytes_};
  const bool by_engine = agreed.plan.by_copy_engines && own.on_device(side);
  // Even blocks are the rows of one copy.
  const int rows = by_engine && shape.table == nullptr ? shape.blocks : 1;
  for (int block = 0; block < shape.blocks; block += rows) {
    Strides on_host;
    const Spot mine = description.spot(side, block, round * round_bytes_,
                                       own.on_device(side) ? nullptr : &on_host);
    const size_t bytes = range.bytes_of(shape.bytes_of(block));
    const Spot from = side == send_side ? mine : slot.spot(block);
    const Spot to = side == send_side ? slot.spot(block) : mine;
    if (!by_engine) {
      writer.copy(from, to, bytes);
    } else if (bytes > 0) {
      binding_.gpu()->device().copy_engine().copy(
          {from.address, to.address, bytes, static_cast<size_t>(rows),
           side == send_side ? shape.block_bytes : slot.stride,
           side == send_side ? slot.stride : shape.block_bytes});
      engine_is_copying_ = true;
    }
  }
}

uint64_t Pipeline::drain_and_fill(uint64_t step) {
  Launcher on_gpu(binding_.gpu(), {}, queue_);
  Launcher on_cpu(nullptr, {}, queue_);
  for (const Agreed *agreed : batch_) {
    const OwnDescriptor &own = agreed->own();
    if (step >= depth) {
      pass(*agreed, recv_side, step - depth, own.on_device(recv_side) ? on_gpu : on_cpu);
    }
    if (step < rounds_) {
      pass(*agreed, send_side, step, own.on_device(send_side) ? on_gpu : on_cpu);
    }
  }
  const uint64_t ticket = on_gpu.finish();
  on_cpu.finish();
  return ticket;
}

uint64_t Pipeline::serve_round(uint64_t round) {
  if (replay_.state == Replay::State::ready) {
    uint64_t ticket = 0;
    for (const auto &[reduction, batch] : replay_.launches) {
      ticket = binding_.gpu()->launch(queue_, reduction, batch, replay_.writes_locally);
    }
    return ticket;
  }
  std::optional<cpu::GpuArithmetic> as_on_gpu;
  if (batch_.front()->plan.by_copy_engines) {
    as_on_gpu.emplace();
  }
  std::array<std::array<View, max_node_ranks>, 2> views;
  Launcher launcher(batch_.front()->plan.on_gpu ? binding_.gpu() : nullptr, {}, queue_);
  launcher.recording = replay_.state == Replay::State::recording ? &replay_ : nullptr;
  launcher.writes_locally =
      std::ranges::all_of(batch_, [](const Agreed *agreed) { return agreed->plan.within_one_gpu; });
  for (const Agreed *agreed : batch_) {
    const NodePlan &plan = agreed->plan;
    if (!plan.servers.includes(node_.rank)) {
      continue;
    }
    for (int rank = 0; rank < node_.ranks(); ++rank) {
      for (const Side side : {send_side, recv_side}) {
        views[side][rank] =
            view(*agreed, rank, agreed->bases[rank][side], plan.shapes[rank][side], side, round);
      }
    }
    launcher.switch_to(agreed->own().description().reduction);
    serve(plan.transfers, plan.servers, node_.rank,
          {views[send_side], views[recv_side], round * round_bytes_, round_bytes_}, launcher);
  }
  return launcher.finish();
}

} // namespace gpuccl
