#include "exec/stock_run.hpp"

#include "core/abandoned.hpp"
#include "plan/algorithms/patterns.hpp"

#include <algorithm>
#include <climits>

namespace gpuccl {
namespace {

/// Of an even collective, on any rank.
size_t block_bytes_of(const Collective &collective) {
  return (collective.recv.blocks() > 0 ? collective.recv : collective.send).block(0).bytes();
}

/// The first byte, if all blocks are contiguous and follow each other.
char *dense_bytes(const Buffer &buffer) {
  char *first = nullptr;
  size_t bytes = 0;
  for (int index = 0; index < buffer.blocks(); ++index) {
    const Block block = buffer.block(index);
    first = bytes == 0 ? block.first() : first;
    if (block.bytes() > 0 && (!block.contiguous() || block.first() != first + bytes)) {
      return nullptr;
    }
    bytes += block.bytes();
  }
  return first;
}

} // namespace

// All ranks choose alike. The algorithms multiply counts by ranks in an int.
StockRun::Form StockRun::form_of(const Collective &collective, bool needs_order) {
  const gpuccl_communicator &communicator = collective.communicator;
  // Open MPI knows nothing of a part.
  const bool is_part = communicator.whole != nullptr;
  if (reduces(collective.call.kind)) {
    return needs_order || is_part ? Form::ordered : Form::reduction;
  }
  if (is_part) {
    return Form::messages;
  }
  size_t count = SIZE_MAX;
  switch (collective.call.kind) {
  case gpuccl_bcast:
    count =
        collective.bytes() / (collective.bytes() % sizeof(uint64_t) == 0 ? sizeof(uint64_t) : 1);
    return count <= INT_MAX ? Form::bytes : Form::messages;
  case gpuccl_allgatherv: count = collective.recv.bytes(); break;
  case gpuccl_allgather:
  case gpuccl_alltoall:
  case gpuccl_gather:
  case gpuccl_scatter: count = block_bytes_of(collective) * communicator.size; break;
  default: break;
  }
  return count <= INT_MAX && communicator.remote_size == 0 ? Form::bytes : Form::messages;
}

StockRun::StockRun(const Collective &collective, Gpu *gpu, bool needs_order)
    : collective_(collective), form_(form_of(collective, needs_order)), staging_(collective, gpu),
      call_(collective.call),
      messages_(collective.host, collective.communicator, collective.message_tag()) {
  if (form_ == Form::bytes) {
    stage_bytes();
  } else if (form_ == Form::messages) {
    stage_messages();
  } else {
    call_ = staging_.stage_reduction();
  }
}

// A buffer that the call ignores still has its count read, to choose an algorithm.
gpuccl_arguments StockRun::as_bytes(Side side) {
  const Buffer &buffer = collective_.buffer(side);
  gpuccl_arguments arguments{};
  arguments.type = collective_.host.byte_type;
  arguments.count = static_cast<ptrdiff_t>(buffer.blocks() > 0 ? buffer.block(0).bytes()
                                                               : block_bytes_of(collective_));
  arguments.base = (side == send_side ? call_.send : call_.recv).base;
  if (buffer.bytes() == 0 || (side == send_side && collective_.in_place)) {
    return arguments;
  }
  arguments.base = collective_.location(side).on_device() ? nullptr : dense_bytes(buffer);
  if (arguments.base == nullptr) {
    staging_.allocate(side);
    arguments.base = staging_.block(side, 0).data;
  }
  return arguments;
}

void StockRun::stage_bytes() {
  call_.send = as_bytes(send_side);
  call_.recv = as_bytes(recv_side);
  const Side room = collective_.in_place ? recv_side : send_side;
  const int blocks = staging_.has(room) ? collective_.send.blocks() : 0;
  const int first = collective_.in_place && blocks == 1 ? collective_.communicator.rank : 0;
  for (int index = 0; index < blocks; ++index) {
    staging_.copy_in(send_side, index, staging_.block(room, first + index));
  }
  if (call_.kind == gpuccl_bcast && collective_.send.blocks() > 0) {
    call_.recv = call_.send;
  }
  if (call_.kind == gpuccl_bcast && call_.recv.count > INT_MAX) {
    call_.recv.type = collective_.host.word_type;
    call_.recv.count /= sizeof(uint64_t);
  }
  if (call_.kind == gpuccl_allgatherv) {
    for (int index = 0, at = 0; index < collective_.recv.blocks(); at += counts_[index++]) {
      counts_.push_back(static_cast<int>(collective_.recv.block(index).bytes()));
      displacements_.push_back(at);
    }
    call_.recv.counts = {counts_.data(), false};
    call_.recv.displacements = {displacements_.data(), false};
  }
}

void StockRun::stage_messages() {
  const bool overwrites = collective_.in_place && collective_.send.blocks() > 1;
  for (const Side side : {send_side, recv_side}) {
    peer_blocks_[side] = peer_blocks_of(collective_, side);
    // Messages between two ranks match in order.
    std::ranges::stable_sort(peer_blocks_[side], {}, &PeerBlock::edge);
    const auto needs_packing = [&](const PeerBlock &entry) {
      const Block block = collective_.buffer(side).block(entry.block);
      return block.type.packs_wrongly && !block.contiguous();
    };
    if (!peer_blocks_[side].empty() && (collective_.location(side).on_device() ||
                                        std::ranges::any_of(peer_blocks_[side], needs_packing) ||
                                        (side == send_side && overwrites))) {
      staging_.allocate(side);
    }
  }
  int last = -1;
  for (const PeerBlock &entry : peer_blocks_[send_side]) {
    if (staging_.has(send_side) && std::exchange(last, entry.block) != entry.block) {
      staging_.copy_in(send_side, entry.block, staging_.block(send_side, entry.block));
    }
  }
}

void StockRun::post_messages() {
  for (PeerBlock &entry : peer_blocks_[recv_side]) {
    if (const Block given = collective_.recv.block(entry.block); !staging_.has(recv_side)) {
      messages_.receive(entry.rank, given.origin, given.count, given.handle);
    } else { // Open MPI lets a block be shorter than its receiver says, so gpuccl must too.
      messages_.receive(entry.rank, staging_.block(recv_side, entry.block).data, entry.bytes,
                        nullptr, &entry.bytes);
    }
  }
  for (const PeerBlock &entry : peer_blocks_[send_side]) {
    if (const Block given = collective_.send.block(entry.block); !staging_.has(send_side)) {
      messages_.send(entry.rank, given.origin, given.count, given.handle);
    } else {
      messages_.send(entry.rank, staging_.block(send_side, entry.block).data, entry.bytes);
    }
  }
}

std::optional<int> StockRun::start() {
  staging_.lay_out_operands();
  if (form_ == Form::messages) {
    post_messages();
  } else if (form_ == Form::ordered) {
    ordered_ = std::make_unique<OrderedReduction>(collective_, call_);
  } else if (const int result =
                 collective_.host.call_stock(&collective_.communicator, &call_,
                                             call_.form == gpuccl_blocking ? nullptr : &request_);
             result != 0 || request_ == nullptr) {
    return result;
  }
  return poll();
}

std::optional<int> StockRun::poll() {
  if (request_ == nullptr) {
    const bool finished = ordered_ != nullptr ? ordered_->advance() : messages_.finished();
    return finished ? std::optional(0) : std::nullopt;
  }
  gpuccl_status status{};
  if (!collective_.host.request_finished(request_, &status)) {
    return {};
  }
  collective_.host.free_request(std::exchange(request_, nullptr));
  return status.result;
}

void StockRun::copy_out() {
  if (form_ == Form::reduction || form_ == Form::ordered) {
    return staging_.return_result();
  }
  if (!staging_.has(recv_side)) {
    return;
  }
  for (int index = 0; form_ == Form::bytes && index < collective_.recv.blocks(); ++index) {
    staging_.copy_out(index, staging_.block(recv_side, index));
  }
  for (const PeerBlock &entry : peer_blocks_[recv_side]) {
    staging_.copy_out(entry.block, staging_.block(recv_side, entry.block).part(0, entry.bytes));
  }
}

std::optional<int> StockRun::advance() {
  if (stage_ == Stage::copy_in && !staging_.copied()) {
    return {};
  }
  if (stage_ != Stage::copy_out) {
    const bool starts = std::exchange(stage_, Stage::run) == Stage::copy_in;
    if (const std::optional<int> result = starts ? start() : poll(); result != 0) {
      return result;
    }
    stage_ = Stage::copy_out;
    copy_out();
  }
  return staging_.copied() ? std::optional(0) : std::nullopt;
}

Path StockRun::path() const {
  const bool on_device = collective_.on_device();
  return {form_ == Form::ordered ? Algorithm::ordered : Algorithm::stock,
          on_device ? collective_.place().runtime->backend() : Backend::cpu,
          on_device ? uint16_t{staged} : uint16_t{0}};
}

void abandon(std::unique_ptr<StockRun> run) {
  (run->ordered_ != nullptr ? run->ordered_->messages() : run->messages_).abandon();
  keep_for_good(std::move(run));
}

std::vector<int> StockRun::awaited() const {
  return (ordered_ != nullptr ? ordered_->messages() : messages_).awaited();
}

} // namespace gpuccl
