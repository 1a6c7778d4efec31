#include "stream/schedule_carrier.hpp"

namespace gpuccl::stream {

bool ScheduleCarrier::advance() {
  if (!lanes_) {
    const uint64_t request = acquire(&status_page.status().proxy_request);
    if (std::exchange(last_request_, request) == request) {
      return false;
    }
    begin(same_bits<ProxyRequest>(request));
  }
  cluster_.check_transports();
  if (!lengths_agree()) {
    return true;
  }
  lanes_->advance();
  if (lanes_->finished()) {
    end();
    note_done();
  }
  return true;
}

// The epoch is the same on all ranks, so it names the call.
void ScheduleCarrier::begin(ProxyRequest request) {
  slices_ += static_cast<uint32_t>(request.slices - slices_);
  operation_ = operations.find(request.operation);
  const Operation &operation = *operation_;
  context_.emplace(cluster_, CallId{CallId::on_stream, request.slices}, operation.signature,
                   operation.root);
  context_->next_phase(operation.allows_eager);
  lanes_.emplace(*context_, operation.execution, slices_ * slice_generations,
                 operation.boxes->block);
  hand_lanes_to(*lanes_, *operation.program, operation.execution);
  for (const PeerBlock &block : operation.announced[send_side]) {
    context_->announce(block.rank, 0, block.bytes, {});
  }
  for (const PeerBlock &block : operation.announced[recv_side]) {
    openings_.push_back(context_->expect(block.rank, 0, {}));
  }
}

bool ScheduleCarrier::lengths_agree() {
  for (; !openings_.empty() && openings_.back()->done; openings_.pop_back()) {
    const PeerBlock &block = operation_->announced[recv_side][openings_.size() - 1];
    if (const size_t sent = openings_.back()->announced; sent != block.bytes) {
      throw misfit(operation_->signature, block.rank, sent, cluster_.rank, block.bytes);
    }
  }
  return openings_.empty();
}

void ScheduleCarrier::end() {
  openings_.clear();
  lanes_.reset();
  context_.reset();
  operation_.reset();
}

void ScheduleCarrier::abandon(const Error & /*failure*/) {
  cluster_.spread_failure();
  if (context_) {
    context_->abandon();
  }
  end();
}

std::vector<int> ScheduleCarrier::awaited() {
  if (!context_) {
    return {};
  }
  cluster_.check_processes();
  context_->ask_around({});
  return context_->culprits();
}

} // namespace gpuccl::stream
