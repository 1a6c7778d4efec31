#include "exec/host_peer.hpp"

#include "connect/connections.hpp"
#include "plan/algorithms/stream_round.hpp"

#include <cstring>

namespace gpuccl {

using stream::Lines;

HostPeer::HostPeer(Gpu &gpu)
    : device(gpu.shared_device()), gpu_(gpu), counters_(make_counters(gpu, 1)) {
  team_.counters = reinterpret_cast<stream::Counters *>(counters_->data() + sizeof(ExecutorState));
  team_.line_bytes = most_bytes / 2;
  team_.lanes = 1;
  team_.ranks = inboxes_.size();
  memory_ = gpu.slot_pool(false).take(inboxes_.size() * team_.areas_end());
  std::fill_n(memory_->data(), memory_->bytes(), 0);
  inboxes_ = {memory_->data(), memory_->data() + team_.areas_end()};
}

Lines HostPeer::lines_in(End end, unsigned offset) const {
  const uint32_t flag = stream::flag_of_call(calls_);
  return {inboxes_.at(end) + team_.header_at(flag % 2) + offset, flag};
}

void HostPeer::start(std::span<char> input, std::span<char> output, Queue queue) {
  const std::array<std::span<char>, 2> sent{{{}, input}};
  const std::array<std::span<char>, 2> received{{{}, output}};
  std::array<stream::Leg, 2> legs{};
  stream::Round round =
      stream::write_round({gpuccl_alltoall, 0, {}, sent, received, facts_of({})}, team_, legs);
  // The CPU back end runs the kernel in this very thread.
  round.spin_limit = device->runtime().backend() == Backend::cpu ? 1 : 0;
  lines_in(kernel, 0).write(0, {}); // A header that agrees with the kernel's.
  ProgramWriter writer;
  writer.open_rounds(nullptr, team_, inboxes_);
  writer.add_round(round, legs);
  writer.close_rounds();
  received_ = 0;
  kernel_.emplace(gpu_, writer, queue);
}

bool HostPeer::receive(std::span<char> input) {
  const Lines from = lines_in(host, stream::DeviceTeam::header_bytes);
  for (Vector data; received_ < input.size(); received_ += vector_bytes) {
    const auto seat = static_cast<unsigned>(received_ / vector_bytes);
    if (!from.read(seat, data)) {
      kernel_->advance(); // It throws if the kernel has faulted.
      return false;
    }
    std::memcpy(&input[received_], &data, std::min<size_t>(vector_bytes, input.size() - received_));
    Lines{from.wire, 0}.write(seat, {});
  }
  return true;
}

void HostPeer::send(std::span<const char> output) {
  const Lines to = lines_in(kernel, stream::DeviceTeam::header_bytes);
  for (size_t at = 0; at < output.size(); at += vector_bytes) {
    Vector data{};
    std::memcpy(&data, &output[at], std::min<size_t>(vector_bytes, output.size() - at));
    to.write(at / vector_bytes, data);
  }
}

bool HostPeer::finished() {
  if (kernel_ && kernel_->advance()) {
    kernel_.reset();
    ++calls_;
  }
  return !kernel_;
}

} // namespace gpuccl
