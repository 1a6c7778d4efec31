// Turns a lane's position into a LaneTask.
#pragma once

#include "kernels/task.hpp"

namespace gpuccl {

template <class Wire> class TaskMaker {
public:
  GPUCCL_SHARED TaskMaker(const Execution &execution, unsigned lane, unsigned position)
      : execution_(execution), lane_(lane), position_(position),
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
    task = {portion(), {slot, lane, message}, arrival, credit, progress};
    task.portion.flags |= (any_of(slot, lane, message) ? Portion::waits : 0U) |
                          (any_of(arrival, credit, progress) ? Portion::signals : 0U);
  }

  /// Quicker, for an instruction with none of these flags, which neither waits nor signals.
  static constexpr uint32_t edges =
      Instruction::opens | Instruction::closes | Instruction::awaited | Instruction::follows;
  GPUCCL_SHARED void make_inner(LaneTask &task) const { task.portion = portion(); }

private:
  using I = Instruction;

  /// The other end of a connection, or what stands in for it.
  struct End {
    Signals *signals;
    char *slots;
    uint64_t epoch;
  };

  GPUCCL_SHARED static bool any_of(Notice a, Notice b, Notice c) {
    return a.flag != nullptr || b.flag != nullptr || c.flag != nullptr;
  }

  [[nodiscard]] GPUCCL_SHARED Portion portion() const {
    unsigned bytes = slice_length(execution_, slice_);
    const unsigned wire_bytes = Wire::wire_bytes(bytes);
    const char *source = locate(instruction_.source, bytes);
    char *target = locate(instruction_.target, bytes);
    const unsigned in_slot = instruction_.piece * wire_bytes;
    const End to = end_of(instruction_.to);
    return {instruction_.flags,
            unsigned{instruction_.has(I::reads)} + unsigned{instruction_.has(I::accumulates)},
            bytes,
            wire_bytes,
            instruction_.has(I::reads) ? source : target,
            target,
            own_inbox() + (slot_offset(execution_, received()) + in_slot),
            execution_.epoch + received() + 1,
            to.slots + (slot_offset(execution_, sent()) + in_slot),
            to.epoch + sent() + 1};
  }

  /// Cuts `bytes` down to what that chunk has of this slice.
  GPUCCL_SHARED char *locate(Operand operand, unsigned &bytes) const {
    if (operand.area == Area::scratch) {
      const unsigned index = slice_ % scratch_sets * execution_.scratch_chunks + operand.part;
      return execution_.scratch + index * execution_.slice_bytes;
    }
    const uint64_t offset =
        smaller(operand.part * execution_.chunk_bytes + uint64_t{slice_} * execution_.slice_bytes,
                execution_.block_bytes);
    bytes = static_cast<unsigned>(smaller<uint64_t>(bytes, execution_.block_bytes - offset));
    return (operand.area == Area::input ? execution_.input : execution_.output) +
           (operand.block * execution_.block_bytes + offset);
  }

  [[nodiscard]] GPUCCL_SHARED Notice slot_wait() const {
    const bool due = instruction_.has(I::opens | I::sends) && sent() >= execution_.slots;
    return {due ? &own_signals(instruction_.to).credit : nullptr,
            execution_.epoch + sent() + 1 - execution_.slots};
  }
  [[nodiscard]] GPUCCL_SHARED Notice message_wait() const {
    const bool due = !Wire::flags_in_data && instruction_.has(I::opens | I::receives);
    return {due ? &own_signals(instruction_.from).arrived : nullptr,
            execution_.epoch + received() + 1};
  }
  [[nodiscard]] GPUCCL_SHARED Notice lane_wait() const {
    const unsigned lag = instruction_.has(I::follows_last_user) ? scratch_sets : 0;
    const bool due = instruction_.has(I::follows) && slice_ >= lag;
    return {due ? &execution_.device_room->states[instruction_.after_lane].progress : nullptr,
            execution_.epoch + 1 +
                ((slice_ - lag) * execution_.lane_instructions + instruction_.after_instruction)};
  }

  [[nodiscard]] GPUCCL_SHARED Notice arrival_signal() const {
    const bool due = !Wire::flags_in_data && instruction_.has(I::closes | I::sends);
    const End to = end_of(instruction_.to);
    return {due ? &to.signals->arrived : nullptr, to.epoch + sent() + 1};
  }
  [[nodiscard]] GPUCCL_SHARED Notice credit_signal() const {
    const bool due = instruction_.has(I::closes | I::receives) &&
                     received() < credits_for(execution_, instruction_.from.messages);
    const End from = end_of(instruction_.from);
    return {due ? &from.signals->credit : nullptr, from.epoch + received() + 1};
  }
  [[nodiscard]] GPUCCL_SHARED Notice progress_signal() const {
    return {instruction_.has(I::awaited) ? &execution_.device_room->states[lane_].progress
                                         : nullptr,
            execution_.epoch + position_ + 1};
  }

  /// Before this instruction's message.
  [[nodiscard]] GPUCCL_SHARED unsigned sent() const {
    return slice_ * instruction_.to.messages + instruction_.to.earlier_messages;
  }
  [[nodiscard]] GPUCCL_SHARED unsigned received() const {
    return slice_ * instruction_.from.messages + instruction_.from.earlier_messages;
  }

  [[nodiscard]] GPUCCL_SHARED End end_of(const Connection &connection) const {
    const PeerLink link = execution_.links[connection.link];
    if (link.mailroom == nullptr) {
      return {&execution_.proxy_room->stand_ins[lane_],
              slots_of(execution_, execution_.outboxes, lane_), execution_.epoch};
    }
    return {&link.mailroom->signals[connection.lane],
            inbox_of(execution_, link.mailroom, connection.lane), link.epoch};
  }
  [[nodiscard]] GPUCCL_SHARED char *own_inbox() const {
    return execution_.links[instruction_.from.link].mailroom == nullptr
               ? slots_of(execution_, execution_.proxy_inboxes, lane_)
               : inbox_of(execution_, execution_.inbox_room, lane_);
  }
  [[nodiscard]] GPUCCL_SHARED Signals &own_signals(const Connection &connection) const {
    const bool proxied = execution_.links[connection.link].mailroom == nullptr;
    return (proxied ? execution_.proxy_room : execution_.inbox_room)->signals[lane_];
  }

  const Execution &execution_;
  unsigned lane_;
  unsigned position_;
  unsigned slice_;
  Instruction instruction_;
};

} // namespace gpuccl
