#include "p2p/message.hpp"

#include "core/error.hpp"
#include "p2p/messenger.hpp"

namespace gpuccl::p2p {

Message::Message(Messenger &messenger, const gpuccl_posting &posting, const Block &block,
                 const BufferLocation &location)
    : messenger_(messenger), posting_(posting),
      location_(location), placed_{block, {block.first()}, location.on_device()} {
  if (on_device() && !block.contiguous()) {
    layout_ = TypeLayout::of(messenger.process.host, block.handle, block.type);
    strides_ = layout_->strides;
    placed_.spot = {block.origin + layout_->first, &strides_};
  }
}

void Message::start() {
  outcome = {};
  transport_ = staged;
  stream_error_ = 0;
  if (on_device()) {
    started_ = messenger_.process.report.now();
    place_on_gpu();
  }
  begin();
}

void Message::place_on_gpu() {
  gpu_ = messenger_.find_gpu(location_);
  if (gpu_ != nullptr && layout_ != nullptr) {
    try {
      table_ = layout_->place_table(*gpu_, strides_);
    } catch (const DeviceError &error) {
      messenger_.process.warn(offer_loss, error.what());
      gpu_ = nullptr;
    }
  }
  placed_.by_pieces = gpu_ == nullptr || location_.mixed;
}

Message::Step Message::advance() {
  for (;;) {
    // Its callback comes a moment before it is complete.
    if (pml_request_ != nullptr && !messenger_.pml.test(pml_request_, &pml_outcome_)) {
      return Step::poll_again;
    }
    if (pml_request_ != nullptr) {
      messenger_.pml.release(std::exchange(pml_request_, nullptr));
    }
    if (const std::optional<Step> result = step()) {
      return *result;
    }
  }
}

void Message::finish(int error) {
  if (error != 0) {
    outcome.result = error;
    if (offer_ != nullptr) {
      offer_->state = Offer::State::abandoned;
    }
  } else if (on_device() && !outcome.cancelled) {
    Report &report = messenger_.process.report;
    const Path path{transport_ == staged ? Algorithm::stock : Algorithm::direct,
                    location_.runtime->backend(), transport_};
    report.note(ReportKey::of_message(sends(), gpuccl_blocking, path), outcome.bytes,
                report.now() - started_);
  }
  leave_offer();
  let_go();
  unlaunched_ = false;
  ticket_.reset();
  table_.reset();
  position_.reset();
  staging_memory_.reset();
}

std::optional<Message::Step> Message::post(const gpuccl_posting &posting) {
  const gpuccl_pml &pml = messenger_.pml;
  void *made = nullptr;
  // The PML's own errors, such as a full buffer of MPI_Bsend, are the program's to see.
  if (const int result = pml.post(&posting, &made); result != 0) {
    outcome.result = result;
    return Step::done;
  }
  pml_request_ = made;
  noticed_.store(false, std::memory_order_relaxed);
  if (look_for_completion()) {
    return {};
  }
  pml.watch(made, this);
  return look_for_completion() ? std::nullopt : std::optional(Step::awaits_pml);
}

bool Message::notice(size_t bytes) {
  const bool is_first = !noticed_.exchange(true);
  if (is_first) {
    arrived(bytes);
  }
  return is_first;
}

bool Message::look_for_completion() {
  gpuccl_outcome found{};
  return messenger_.pml.test(pml_request_, &found) && notice(found.bytes);
}

gpuccl_posting Message::with_bytes(void *data, size_t bytes) const {
  gpuccl_posting posting = posting_;
  posting.data = data;
  posting.count = bytes;
  posting.type = messenger_.process.host.byte_type;
  return posting;
}

int Message::tag_of(const Offer &offer) const {
  return messenger_.pml.first_offer_tag + same_bits<uint16_t>(offer.token.offer);
}

void Message::leave_offer() {
  if (offer_ != nullptr) {
    --std::exchange(offer_, nullptr)->holders;
  }
}

bool Message::stream_passed() {
  if (stream_error_ != 0) {
    throw Error(gpuccl_failure, "a message cannot follow the default stream");
  }
  if (!position_) {
    return !on_device();
  }
  // The messages on the process's GPU share one question in each pass.
  return position_->passed(false) ||
         ((gpu_ == nullptr || messenger_.take_question()) && position_->passed());
}

void Message::take_staging(size_t bytes, bool wants_pinned) {
  if (Slab::Handle pinned = gpu_ != nullptr && wants_pinned ? gpu_->take_pinned(bytes) : nullptr) {
    staging_ = {pinned->data(), bytes, PackedBytes::Memory::pinned};
    staging_memory_ = std::move(pinned);
  } else {
    std::shared_ptr<PoolBlock> block = messenger_.pageable.take(bytes);
    staging_ = {block->data(), bytes, PackedBytes::Memory::pageable};
    staging_memory_ = std::move(block);
  }
}

void Message::move(BlockPacker::Way way, size_t bytes) {
  if (gpu_ == nullptr) {
    return BlockPacker(messenger_.process, nullptr, Queue::aside)
        .move(way, placed_, 0, staging_.part(0, bytes));
  }
  placed_.company = messenger_.is_alone() ? Company::none : Company::many;
  join_launch();
  messenger_.packer().move(way, placed_, 0, staging_.part(0, bytes));
}

void Message::copy_on_device(const Spot &from, const Spot &to, size_t bytes) {
  join_launch();
  messenger_.packer().copy_on_device(from, to, bytes);
}

void Message::join_launch() {
  if (!std::exchange(unlaunched_, true)) {
    messenger_.join_launch(*this);
  }
}

void Message::launched(uint64_t ticket) {
  unlaunched_ = false;
  ticket_ = ticket;
}

bool Message::copied() {
  if (!unlaunched_ && ticket_ && messenger_.packer().finished(*ticket_)) {
    ticket_.reset();
  }
  return !unlaunched_ && !ticket_;
}

} // namespace gpuccl::p2p
