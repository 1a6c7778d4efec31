// Turns a lane's position into a LaneTask.
#pragma once

#include "kernels/executor/task.hpp"

namespace gpuccl {

template <class Wire> class TaskMaker {
public:
  GPUCCL_SHARED TaskMaker(const Execution &execution, uint64_t epoch, unsigned lane,
                          unsigned position)
      : execution_(execution), epoch_(epoch), lane_(lane), position_(position),
        slice_(position / execution.lane_instructions),
        instruction_(execution.table[size_t{lane} * execution.lane_instructions +
                                     position % execution.lane_instructions]) {}

  GPUCCL_SHARED void make(LaneTask &task) const {
    const Notice slot = slot_wait();
    const Notice lane = lane_wait();
    const Notice message = message_wait();
    const Notice arrival = arrival_signal();
    const Notice credit = credit_signal();
    const Notice progress = progress_signal();
    task = {work(), {slot, lane, message}, arrival, credit, progress};
    task.work.flags |= (any_of(slot, lane, message) ? SliceWork::waits : 0U) |
                       (any_of(arrival, credit, progress) ? SliceWork::signals : 0U);
  }

  /// Quicker, for an instruction with none of these flags, which neither waits nor signals.
  static constexpr uint32_t edges =
      Instruction::opens | Instruction::closes | Instruction::awaited | Instruction::follows;
  GPUCCL_SHARED void make_inner(LaneTask &task) const { task.work = work(); }

  /// These four are for a lane as a whole, from its position 0. The first two are the slots that a
  /// peer will write to, and the third tells that peer that it may.
  [[nodiscard]] GPUCCL_SHARED unsigned inbox_bytes() const {
    const Connection &from = instruction_.from;
    return execution_.is_proxied(from.link)
               ? 0
               : smaller(from.messages * execution_.slices, execution_.slots) *
                     execution_.slot_bytes;
  }
  [[nodiscard]] GPUCCL_SHARED char *first_slot() const {
    return inbox_slot(execution_, instruction_.from.link, execution_.rank, lane_, 0);
  }
  [[nodiscard]] GPUCCL_SHARED Notice first_credit() const {
    return {&to_sender().credit, epoch_ + 1};
  }
  /// The proxy's last credit, after which the next call may have the outbox.
  [[nodiscard]] GPUCCL_SHARED Notice last_departure() const {
    const Connection &to = instruction_.to;
    const bool due = to.messages > 0 && execution_.is_proxied(to.link);
    return {due ? &own_signals(to).credit : nullptr,
            epoch_ + 1 + uint64_t{to.messages} * execution_.slices};
  }

private:
  using I = Instruction;

  GPUCCL_SHARED static bool any_of(Notice a, Notice b, Notice c) {
    return a.flag != nullptr || b.flag != nullptr || c.flag != nullptr;
  }

  [[nodiscard]] GPUCCL_SHARED SliceWork work() const {
    unsigned bytes = slice_length(execution_, slice_);
    const unsigned wire_bytes = Wire::wire_bytes(bytes);
    const char *source = locate(instruction_.source, bytes);
    char *target = locate(instruction_.target, bytes);
    if (instruction_.has(I::ranged)) {
      source = target = instruction_.range_address();
      bytes = instruction_.range_bytes();
    }
    const unsigned in_slot = instruction_.piece * wire_bytes;
    return {instruction_.flags,
            unsigned{instruction_.has(I::reads)} + unsigned{instruction_.has(I::accumulates)},
            bytes,
            wire_bytes,
            instruction_.has(I::reads) ? source : target,
            target,
            incoming_slot() + in_slot,
            received() + 1,
            outgoing_slot() + in_slot,
            sent() + 1};
  }

  /// Cuts `bytes` down to what that chunk has of this slice.
  GPUCCL_SHARED char *locate(Operand operand, unsigned &bytes) const {
    if (operand.area == Area::scratch) {
      const unsigned index = slice_ % scratch_sets * execution_.scratch_chunks + operand.part;
      return execution_.scratch + index * execution_.slice_bytes;
    }
    const bool is_input = operand.area == Area::input;
    BlockSpan block{static_cast<int64_t>(operand.block * execution_.block_bytes),
                    execution_.block_bytes};
    if (execution_.spans != nullptr) {
      block = execution_.spans[(is_input ? 0 : execution_.input_spans) + operand.block];
    }
    const uint64_t offset =
        smaller(operand.part * execution_.chunk_bytes + uint64_t{slice_} * execution_.slice_bytes,
                block.bytes);
    bytes = static_cast<unsigned>(smaller<uint64_t>(bytes, block.bytes - offset));
    return (is_input ? execution_.input : execution_.output) +
           (block.offset + static_cast<int64_t>(offset));
  }

  [[nodiscard]] GPUCCL_SHARED Notice slot_wait() const {
    // The proxy has been done with the outbox since the last call ended.
    const bool due = instruction_.has(I::opens | I::sends) &&
                     (sent() >= execution_.slots ||
                      (sent() == 0 && !execution_.is_proxied(instruction_.to.link)));
    return {due ? &own_signals(instruction_.to).credit : nullptr,
            epoch_ + 1 + (larger(sent() + 1, execution_.slots) - execution_.slots)};
  }
  [[nodiscard]] GPUCCL_SHARED Notice message_wait() const {
    const bool due = !Wire::flags_in_data && instruction_.has(I::opens | I::receives);
    return {due ? &own_signals(instruction_.from).arrived : nullptr, epoch_ + received() + 1};
  }
  [[nodiscard]] GPUCCL_SHARED Notice lane_wait() const {
    const unsigned lag = instruction_.has(I::follows_last_user) ? scratch_sets : 0;
    const bool due = instruction_.has(I::follows) && slice_ >= lag;
    return {due ? &execution_.state->lanes[instruction_.after_lane].progress : nullptr,
            epoch_ + 1 +
                ((slice_ - lag) * execution_.lane_instructions + instruction_.after_instruction)};
  }

  [[nodiscard]] GPUCCL_SHARED Notice arrival_signal() const {
    const bool due = !Wire::flags_in_data && instruction_.has(I::closes | I::sends);
    return {due ? &to_receiver().arrived : nullptr, epoch_ + sent() + 1};
  }
  [[nodiscard]] GPUCCL_SHARED Notice credit_signal() const {
    const bool due = instruction_.has(I::closes | I::receives) &&
                     received() < credits_for(execution_, instruction_.from.messages);
    return {due ? &to_sender().credit : nullptr, epoch_ + received() + 2};
  }
  [[nodiscard]] GPUCCL_SHARED Notice progress_signal() const {
    return {instruction_.has(I::awaited) ? &execution_.state->lanes[lane_].progress : nullptr,
            epoch_ + position_ + 1};
  }

  /// Before this instruction's message.
  [[nodiscard]] GPUCCL_SHARED unsigned sent() const {
    return slice_ * instruction_.to.messages + instruction_.to.earlier_messages;
  }
  [[nodiscard]] GPUCCL_SHARED unsigned received() const {
    return slice_ * instruction_.from.messages + instruction_.from.earlier_messages;
  }

  [[nodiscard]] GPUCCL_SHARED bool sends_by_proxy() const {
    return execution_.by_copy_engine || execution_.is_proxied(instruction_.to.link);
  }

  [[nodiscard]] GPUCCL_SHARED char *outgoing_slot() const {
    return sends_by_proxy() ? proxy_slot(execution_, execution_.outboxes, lane_, sent())
                            : inbox_slot(execution_, execution_.rank, instruction_.to.link,
                                         instruction_.to.lane, sent());
  }

  [[nodiscard]] GPUCCL_SHARED char *incoming_slot() const {
    return execution_.is_proxied(instruction_.from.link)
               ? proxy_slot(execution_, execution_.proxy_inboxes, lane_, received())
               : inbox_slot(execution_, instruction_.from.link, execution_.rank, lane_, received());
  }

  [[nodiscard]] GPUCCL_SHARED Signals &to_receiver() const {
    const Connection &to = instruction_.to;
    return sends_by_proxy() ? execution_.proxy_signals->to_proxy[lane_]
                            : execution_.signals(execution_.rank, to.link, to.lane);
  }

  [[nodiscard]] GPUCCL_SHARED Signals &to_sender() const {
    const Connection &from = instruction_.from;
    return execution_.is_proxied(from.link)
               ? execution_.proxy_signals->to_proxy[lane_]
               : execution_.signals(execution_.rank, from.link, from.lane);
  }

  [[nodiscard]] GPUCCL_SHARED Signals &own_signals(const Connection &connection) const {
    return execution_.is_proxied(connection.link)
               ? execution_.proxy_signals->from_proxy[lane_]
               : execution_.signals(connection.link, execution_.rank, lane_);
  }

  const Execution &execution_;
  uint64_t epoch_;
  unsigned lane_;
  unsigned position_;
  unsigned slice_;
  Instruction instruction_;
};

} // namespace gpuccl
