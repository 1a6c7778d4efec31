#include "engine/pipeline.hpp"

namespace gpuccl {
namespace {

constexpr size_t slots = 4;

size_t slot_bytes(bool in_arena) {
  return (in_arena ? Gpu::arena_data_bytes : Peer::window_bytes) / slots;
}

} // namespace

Pipeline::Pipeline(Node &node, const OwnOffer &own, const Route &route, Binding &binding,
                   Reduction reduction)
    : node_(node), own_(own), route_(route), binding_(binding), reduction_(reduction),
      round_bytes_(own.block_bytes()), earlier_rounds_(node.rounds) {
  static_assert(slots == 2 * depth);
  if ((route.path.transports & (arena | shm)) != 0) {
    constexpr size_t granule = 256;
    const size_t room =
        slot_bytes((route.path.transports & shm) == 0) / own.buffer(send_side).blocks;
    round_bytes_ = std::min(round_up(round_bytes_, granule), room / granule * granule);
  }
  rounds_ = divide_up(own.block_bytes(), round_bytes_);
  node.rounds += rounds_;
  passing_steps_ = route.passes_through(node.rank) ? rounds_ + depth : 0;
  serving_steps_ = route.servers.includes(node.rank) ? rounds_ : 0;
}

bool Pipeline::advance() {
  advance_passing();
  advance_serving();
  if (!watch_.finished(own_.gpu(), last_ticket_)) {
    return false;
  }
  if (closing_) {
    // An owner may free its buffer as soon as it hears, and must then get the memory back.
    binding_.close_mappings();
    node_.board->promise(Board::Counter::served, earlier_rounds_ + rounds_ - 1, last_ticket_);
    closing_ = false;
  }
  return passed_ == passing_steps_ && all_served(rounds_ - 1);
}

// Step k fills round k, after it has drained the round that used those slots before.
void Pipeline::advance_passing() {
  for (; passed_ < passing_steps_ && (passed_ < depth || all_served(passed_ - depth)); ++passed_) {
    last_ticket_ = std::max(last_ticket_, drain_and_fill(passed_));
    if (passed_ < rounds_) {
      node_.board->promise(Board::Counter::ready, earlier_rounds_ + passed_, last_ticket_);
    }
  }
}

void Pipeline::advance_serving() {
  for (; served_ < serving_steps_ && all_ready(served_); ++served_) {
    last_ticket_ = std::max(last_ticket_, serve_round(served_));
    closing_ = served_ + 1 == rounds_ && binding_.has_mappings_to_close();
    if (!closing_) {
      node_.board->promise(Board::Counter::served, earlier_rounds_ + served_, last_ticket_);
    }
  }
}

bool Pipeline::done(Board::Counter counter, int rank, uint64_t round) const {
  const auto ticket = node_.board->promised(counter, rank, earlier_rounds_ + round);
  return ticket && node_.peer(rank).finished(*ticket);
}

bool Pipeline::all_ready(uint64_t round) const {
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    if (route_.passes_through(rank) && !done(Board::Counter::ready, rank, round)) {
      return false;
    }
  }
  return true;
}

bool Pipeline::all_served(uint64_t round) const {
  bool all = true;
  for (int server = 0; server < route_.servers.count; ++server) {
    all &= done(Board::Counter::served, route_.servers.ranks[server], round);
  }
  return all;
}

View Pipeline::view(char *base, Access access, Side side, uint64_t round) const {
  if (access < Access::arena) {
    return {base + round * round_bytes_, static_cast<ptrdiff_t>(own_.block_bytes())};
  }
  return {base + (side * depth + round % depth) * slot_bytes(access == Access::arena),
          static_cast<ptrdiff_t>(round_bytes_)};
}

void Pipeline::pass(Side side, uint64_t round, BatchWriter &writer) const {
  const Access access = route_.access[node_.rank][side];
  if (access < Access::arena) {
    return;
  }
  const OwnBuffer &buffer = own_.buffer(side);
  const View user = view(buffer.first, Access::own, side, round);
  const View slot = view(binding_.own_passage(side), access, side, round);
  const size_t bytes = std::min(round_bytes_, own_.block_bytes() - round * round_bytes_);
  for (int block = 0; block < buffer.blocks; ++block) {
    if (side == send_side) {
      writer.copy(user.block(block), slot.block(block), bytes);
    } else {
      writer.copy(slot.block(block), user.block(block), bytes);
    }
  }
}

uint64_t Pipeline::drain_and_fill(uint64_t step) {
  Launcher on_gpu(own_.gpu(), {});
  Launcher on_cpu(nullptr, {});
  if (step >= depth) {
    pass(recv_side, step - depth, own_.buffer(recv_side).on_device ? on_gpu : on_cpu);
  }
  if (step < rounds_) {
    pass(send_side, step, own_.buffer(send_side).on_device ? on_gpu : on_cpu);
  }
  const uint64_t ticket = on_gpu.finish();
  on_cpu.finish();
  return ticket;
}

uint64_t Pipeline::serve_round(uint64_t round) {
  std::array<std::array<View, max_node_ranks>, 2> views;
  for (int rank = 0; rank < node_.ranks(); ++rank) {
    for (const Side side : {send_side, recv_side}) {
      views[side][rank] = view(binding_.base(rank, side), route_.access[rank][side], side, round);
    }
  }
  Launcher launcher(own_.gpu(), reduction_);
  launcher.writes_locally = route_.within_one_gpu;
  serve(node_.transfers, route_.servers, node_.rank,
        {views[send_side], views[recv_side], round * round_bytes_, round_bytes_}, launcher);
  return launcher.finish();
}

} // namespace gpuccl
