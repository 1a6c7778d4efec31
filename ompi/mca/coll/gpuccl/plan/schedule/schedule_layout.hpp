// Where a schedule's inboxes, outboxes and scratch lie. It follows from what all ranks have in
// common, so both ends of a connection agree without talking.
#pragma once

#include "device/device.hpp"
#include "plan/schedule/schedule.hpp"

namespace gpuccl {

/// Where inboxes are.
enum class Medium : uint8_t { device, host };

/// How messages travel. It must be equal on all ranks.
struct SlotOptions {
  Protocol protocol = Protocol::simple;
  Medium medium = Medium::device;
  /// Lanes fill outboxes, and the host has those copied.
  bool by_copy_engine = false;
  /// The most of a chunk that a step moves at once. More hides the fence of each step better.
  uint32_t slice_bytes = 128 << 10;
  /// A lane gets further slots while they fit in this. Less keeps the inboxes in the cache.
  uint32_t inbox_bytes = 256 << 10;
  /// For the inboxes of all lanes.
  uint32_t room = 8 << 20;
  /// If not zero, messages between nodes have this much each way, and `room` is for the others.
  uint32_t network_room = 0;
  /// No cut may fall within one.
  uint32_t element_bytes = 1;
};

/// The most that a rank's inbox has for a schedule across nodes.
constexpr uint32_t most_network_room = 16 << 20;

/// Across nodes, where a proxy carries every message.
SlotOptions proxied_slots(size_t element_bytes);
/// Where the ranks of a node write to each other's inboxes, which have that room.
SlotOptions network_slots(uint32_t room);

/// The protocol that was asked for, or Simple where the medium or the back end lacks it.
Protocol protocol_for(const SlotOptions &slot_options, Backend backend);

struct ScheduleLayout {
  static constexpr size_t scratch_room = size_t{12} << 20;

  static bool fits(const ScheduleShape &shape, const SlotOptions &slot_options) {
    return longest_slice(shape, slot_options) > 0;
  }

  /// Of a chunk. Zero if there is no room for the shape.
  static size_t longest_slice(const ScheduleShape &shape, const SlotOptions &slot_options);
  /// Throws a DeviceError if there is no room for the shape.
  ScheduleLayout(const ScheduleShape &shape, const SlotOptions &slot_options, uint64_t block_bytes);

  uint64_t chunk_bytes;
  uint64_t slices;
  uint32_t slice_bytes;
  uint32_t slot_bytes;
  uint32_t proxy_slot_bytes;
  uint32_t slots;
};

/// Threads that have work in one slice of a chunk, if the block is wide enough.
unsigned busy_threads(Protocol protocol, unsigned slice_bytes);

} // namespace gpuccl
