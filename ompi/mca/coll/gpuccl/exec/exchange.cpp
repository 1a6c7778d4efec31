#include "exec/exchange.hpp"

#include "plan/schedule/cost_model.hpp"

#include <cstring>

namespace gpuccl {
namespace {

constexpr size_t piece_bytes = cost::most_network_message_bytes;
/// These two are for each direction.
constexpr size_t most_pieces = 16;
/// A block is taken in only once it has been opened, and then has its sender's
/// memory, so every active flow can end.
constexpr size_t most_active_flows = 8;
constexpr size_t block_alignment = 16;

/// CUDA orders a NIC's writes before a kernel that is launched after them. HIP does not say so.
bool needs_flush(const net::Span &span) {
  return span.device() != nullptr && span.device()->runtime().backend() != Backend::cuda;
}

} // namespace

Exchange::Exchange(MessageContext &context, Packer &packer, const Collective &collective,
                   bool serves_mates)
    : context_(context), packer_(packer) {
  context.next_phase();
  list(collective, send_side, serves_mates);
  list(collective, recv_side, serves_mates);
  ticket_ = packer.launch();
}

void Exchange::list(const Collective &collective, Side side, bool serves_mates) {
  std::vector<PeerBlock> peer_blocks = peer_blocks_of(collective, side);
  std::erase_if(peer_blocks, [&](const PeerBlock &entry) {
    return !serves_mates && context_.cluster().is_mate(entry.rank);
  });
  pieces_per_flow_[side] =
      most_pieces / std::clamp<size_t>(peer_blocks.size(), 2, most_active_flows);
  size_t total = 0;
  for (const PeerBlock &entry : peer_blocks) {
    total += round_up(entry.bytes, block_alignment);
  }
  const bool overwritten = side == send_side && collective.in_place && collective.send.blocks() > 1;
  whole_[side] = total > 0 && (overwritten || packer_.goes_by_pieces(side) ||
                               (packer_.on_device(side) && cost::packs_at_once(total)));
  const net::Span packed = whole_[side] ? packer_.take(total) : net::Span{};
  flows_[side].reserve(peer_blocks.size());
  size_t at = 0;
  for (const PeerBlock &entry : peer_blocks) {
    Flow &flow = flows_[side].emplace_back(Flow{entry});
    if (whole_[side]) {
      flow.resident = packed.part(at, entry.bytes);
      at += round_up(entry.bytes, block_alignment);
    } else if (!packer_.on_device(side) &&
               (is_eager(flow) || context_.cluster().way_to(entry.rank).takes_any_host_memory())) {
      flow.resident = {packer_.address_of(side, entry.block), entry.bytes};
    }
    if (whole_[side] && side == send_side) {
      packer_.copy(side, entry.block, 0, flow.resident);
    }
  }
}

// What is left goes to this rank as to any other.
void Exchange::keep_own_blocks() {
  const int me = context_.cluster().rank;
  for (Flow &from : flows_[send_side]) {
    const auto to = from.rank != me
                        ? flows_[recv_side].end()
                        : std::ranges::find_if(flows_[recv_side], [&](const Flow &flow) {
                            return flow.rank == me && flow.edge == from.edge;
                          });
    if (to == flows_[recv_side].end() || to->bytes != from.bytes) {
      continue;
    }
    if (from.resident.data != nullptr && to->resident.data != nullptr) {
      std::memcpy(to->resident.data, from.resident.data, from.bytes);
    } else if (packer_.on_device(send_side) && packer_.on_device(recv_side) &&
               !packer_.goes_by_pieces(send_side) && !packer_.goes_by_pieces(recv_side)) {
      packer_.copy_within(from.block, to->block, from.bytes);
      to->resident = {};
    } else {
      continue;
    }
    from.active = to->active = true;
    from.started = to->started = from.bytes;
  }
}

uint32_t Exchange::index_of(const Piece &piece) { return 1 + piece.offset / piece_bytes; }

// Each end chooses alone. But a short piece goes as an eager message, which only the host can read.
net::Span Exchange::take_room(const Flow &flow, size_t bytes, Side side) {
  const Cluster &cluster = context_.cluster();
  Gpu *const gpu = packer_.on_device(side) ? packer_.gpu() : nullptr;
  net::Span room = gpu != nullptr && cost::direct_pays(bytes) && !cluster.is_mate(flow.rank) &&
                           bytes > context_.eager_bytes(flow.rank)
                       ? cluster.process.network.direct_memory(*cluster.transport, *gpu, bytes)
                       : net::Span{};
  went_direct_ |= room.block != nullptr;
  return room.block != nullptr ? room : packer_.take(bytes);
}

Exchange::Piece &Exchange::add_piece(Flow &flow, Side side) {
  const size_t bytes = std::min(piece_bytes, flow.bytes - flow.started);
  const size_t offset = std::exchange(flow.started, flow.started + bytes);
  return flow.pieces.emplace_back(Piece{offset, flow.resident.data != nullptr
                                                    ? flow.resident.part(offset, bytes)
                                                    : take_room(flow, bytes, side)});
}

// A last piece that is short goes as an eager message, like any short message.
void Exchange::send(Flow &flow) {
  if (!std::exchange(flow.active, true) && !is_eager(flow)) {
    context_.announce(flow.rank, flow.edge, flow.bytes, {});
  }
  while (flow.started < flow.bytes && flow.pieces.size() < pieces_per_flow_[send_side]) {
    Piece &piece = add_piece(flow, send_side);
    if (flow.resident.data == nullptr) {
      packer_.copy(send_side, flow.block, piece.offset, piece.span);
      piece.ticket.reset();
    }
  }
  std::erase_if(flow.pieces, [&](Piece &piece) {
    if (!piece.handed_on && piece.ticket && packer_.finished(*piece.ticket)) {
      piece.handed_on = true;
      if (is_eager(flow)) {
        context_.announce(flow.rank, flow.edge, flow.bytes, {piece.span.data, flow.bytes});
      } else {
        piece.net_request = context_.send(flow.rank, flow.edge, index_of(piece), piece.span);
      }
    }
    return piece.handed_on && net::is_done(piece.net_request);
  });
}

// Open MPI lets a block be shorter than its receiver says, so gpuccl must too.
void Exchange::open(Flow &flow) {
  const size_t sent = flow.opening->announced;
  if (sent > flow.bytes) {
    throw misfit(context_.envelope().signature, flow.rank, sent, context_.cluster().rank,
                 flow.bytes);
  }
  flow.active = true;
  flow.bytes = sent;
  if (is_eager(flow)) {
    flow.started = sent;
    flow.pieces.push_back({0, flow.opening->span.part(0, sent)});
  }
  flow.opening.reset();
}

void Exchange::receive(Flow &flow) {
  while (flow.started < flow.bytes && flow.pieces.size() < pieces_per_flow_[recv_side]) {
    Piece &piece = add_piece(flow, recv_side);
    piece.net_request = context_.receive(flow.rank, flow.edge, index_of(piece), piece.span);
  }
  std::erase_if(flow.pieces, [&](Piece &piece) {
    if (needs_flush(piece.span) && net::is_done(piece.net_request) &&
        !std::exchange(piece.flushed, true)) {
      piece.net_request = context_.flush(flow.rank, piece.span);
    }
    // The message may have ended just now, and is then flushed in the next pass.
    const bool is_visible = piece.flushed || !needs_flush(piece.span);
    if (!piece.handed_on && is_visible && net::is_done(piece.net_request)) {
      piece.handed_on = true;
      if (flow.resident.data == nullptr) {
        packer_.copy(recv_side, flow.block, piece.offset, piece.span);
        piece.ticket.reset();
      }
    }
    return piece.handed_on && piece.ticket && packer_.finished(*piece.ticket);
  });
}

bool Exchange::advance_side(Side side) {
  const std::span<Flow> flows = std::span(flows_[side]).subspan(first_open_[side]);
  size_t active =
      std::ranges::count_if(flows, [](const Flow &flow) { return flow.active && !flow.over(); });
  for (Flow &flow : flows) {
    const bool begins =
        !flow.active && active < most_active_flows && (side == send_side || flow.opening->done);
    if (begins && side == recv_side) {
      open(flow);
    }
    if ((flow.active || begins) && !flow.over()) {
      side == send_side ? send(flow) : receive(flow);
      active += begins && !flow.over() ? 1 : 0;
    }
  }
  ticket_ = packer_.launch();
  for (Flow &flow : flows) {
    for (Piece &piece : flow.pieces) {
      piece.ticket = piece.ticket.value_or(ticket_);
    }
  }
  first_open_[side] += std::ranges::find_if_not(flows, &Flow::over) - flows.begin();
  return first_open_[side] == flows_[side].size();
}

bool Exchange::advance() {
  if (!packed_) {
    if (!packer_.finished(ticket_)) {
      return false;
    }
    packed_ = true;
    keep_own_blocks();
    for (Flow &flow : flows_[recv_side]) {
      if (!flow.active) {
        const size_t room = std::min(flow.bytes, context_.eager_bytes(flow.rank));
        flow.opening = context_.expect(flow.rank, flow.edge,
                                       flow.resident.data != nullptr ? flow.resident.part(0, room)
                                                                     : packer_.take(room));
      }
    }
  }
  const bool sent = advance_side(send_side);
  if (!unpacking_ && advance_side(recv_side)) {
    unpacking_ = true;
    for (const Flow &flow : flows_[recv_side]) {
      if (whole_[recv_side] && flow.resident.data != nullptr) {
        packer_.copy(recv_side, flow.block, 0, flow.resident.part(0, flow.bytes));
      }
    }
    ticket_ = packer_.launch();
  }
  return sent && unpacking_ && packer_.finished(ticket_);
}

} // namespace gpuccl
