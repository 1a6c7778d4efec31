#include "stream/host_task.hpp"

#include "core/abandoned.hpp"

namespace gpuccl::stream {

bool HostTask::advance() {
  if (const P2pFifo::Slot *slot = run_ == nullptr ? fifo_.filled() : nullptr) {
    begin(static_cast<uint32_t>(slot->header.tag));
    fifo_.note_emptied();
  }
  if (run_ == nullptr) {
    return false;
  }
  if ((run_->has_result || (collect() && compute())) && deliver()) {
    run_.reset();
    note_done();
  }
  return true;
}

void HostTask::begin(uint32_t name) {
  run_ = std::make_shared<Run>();
  run_->kept = calls.find(name);
  run_->call = run_->kept->call();
  const Outline outline(host_, status_page.communicator.mpi, run_->kept->call());
  lay_out(outline, send_side);
  lay_out(outline, recv_side);
  if (run_->call.kind == gpuccl_bcast) {
    const gpuccl_arguments one = outline.send.blocks() > 0 ? run_->call.send : run_->call.recv;
    run_->call.send = run_->call.recv = one;
  }
}

// The copy is never in place. Unless it is reduced, it is of bytes, whatever its datatype spans.
void HostTask::lay_out(const Outline &outline, Side side) {
  const Buffer &buffer = outline.buffer(side);
  Packed &packed = run_->buffers[side];
  for (int index = 0; index < buffer.blocks(); ++index) {
    packed.starts.push_back(static_cast<ptrdiff_t>(packed.bytes));
    packed.bytes += packed.counts.emplace_back(buffer.block(index).bytes());
  }
  gpuccl_arguments &arguments = side == send_side ? run_->call.send : run_->call.recv;
  if (buffer.blocks() == 0) {
    arguments.base = arguments.base == host_.in_place ? arguments.base : nullptr;
    return;
  }
  packed.data = std::make_unique_for_overwrite<char[]>(packed.bytes);
  arguments.base = packed.data.get();
  if (!reduces(outline.call.kind)) {
    const bool uneven =
        buffer.blocks() > 1 && (arguments.counts.values != nullptr ||
                                (outline.in_place && outline.call.recv.counts.values != nullptr));
    arguments = {arguments.base,
                 packed.counts[0],
                 {uneven ? packed.counts.data() : nullptr, true},
                 {uneven ? packed.starts.data() : nullptr, true},
                 host_.byte_type,
                 nullptr};
  } else if (const gpuccl_type type = buffer.block(0).type; !is_dense(type) && packed.bytes > 0) {
    packed.elements = {type, packed.bytes / type.size};
    arguments.base = packed.elements.origin();
  }
}

bool HostTask::collect() {
  const Packed &input = run_->buffers[send_side];
  for (const P2pFifo::Slot *slot = nullptr;
       run_->moved < input.bytes && (slot = fifo_.filled()) != nullptr; fifo_.note_emptied()) {
    std::copy_n(slot->data, slot->bytes, &input.data[run_->moved]);
    run_->moved += slot->bytes;
  }
  return run_->moved == input.bytes;
}

bool HostTask::compute() {
  Run &run = *run_;
  const auto convert = [&](auto function, const Packed &packed) {
    gpuccl_type type{};
    if (packed.elements) {
      host_.describe_type(run.call.recv.type, &type);
      function(packed.elements.origin(), packed.bytes / type.size, run.call.recv.type,
               packed.data.get(), packed.bytes);
    }
  };
  if (run.stock == nullptr) {
    convert(host_.unpack, run.buffers[send_side]);
    Communicator &communicator = status_page.communicator;
    run.started = communicator.process.report.now();
    run.collective.emplace(communicator.process, communicator.mpi, run.call);
    run.stock = std::make_unique<StockRun>(*run.collective, nullptr,
                                           run.collective->needs_order(communicator.reproducible));
  }
  const std::optional<int> result = run.stock->advance();
  if (result) {
    check_message(*result);
    run.collective->note(run.stock->path(), run.collective->process.report.now() - run.started);
    convert(host_.pack, run.buffers[recv_side]);
    run.moved = 0;
    run.has_result = true;
  }
  return run.has_result;
}

bool HostTask::deliver() {
  const Packed &result = run_->buffers[recv_side];
  for (; P2pFifo::Slot *slot = fifo_.empty(); fifo_.note_filled()) {
    if (run_->moved == result.bytes) {
      slot->header = {};
      fifo_.note_filled();
      return true;
    }
    const auto end_of = [&](size_t block) {
      return static_cast<size_t>(result.starts[block] + result.counts[block]);
    };
    while (end_of(run_->next_block) == run_->moved) {
      ++run_->next_block;
    }
    const size_t bytes =
        std::min<size_t>(end_of(run_->next_block) - run_->moved, P2pFifo::slot_bytes);
    slot->header = {0, static_cast<uint64_t>(result.counts[run_->next_block]), 0};
    std::copy_n(&result.data[run_->moved], bytes, slot->data);
    run_->moved += bytes;
  }
  return false;
}

void HostTask::abandon(const Error & /*failure*/) {
  if (run_ != nullptr && run_->stock != nullptr && !run_->has_result) {
    gpuccl::abandon(std::move(run_->stock));
    keep_for_good(run_);
  }
  run_.reset();
}

std::vector<int> HostTask::awaited() {
  return run_ != nullptr && run_->stock != nullptr ? run_->stock->awaited() : std::vector<int>();
}

} // namespace gpuccl::stream
