// Where a schedule's inboxes, outboxes and scratch lie. It follows from what all ranks have in
// common, so both ends of a connection agree without talking.
#pragma once

#include "schedule/schedule.hpp"
#include "transport/mailrooms.hpp"

namespace gpuccl {

/// How messages travel. It must be equal on all ranks.
struct Carriage {
  Protocol protocol = Protocol::simple;
  Medium medium = Medium::arena;
  /// Lanes fill outboxes, and the host has those copied.
  bool by_copy_engine = false;
  /// The most of a chunk that a step moves at once. More hides the fence of each step better.
  uint32_t slice_bytes = 128 << 10;
  /// A lane gets further slots while they fit in this. Less keeps the inboxes in the cache.
  uint32_t inbox_bytes = 256 << 10;
  /// The host carries the messages of some lanes, in boxes of their own.
  bool by_network = false;
  /// No cut may fall within one.
  uint32_t element_bytes = 1;
};

/// The protocol that was asked for, or Simple where the carriage or the back end lacks it.
Protocol protocol_for(const Carriage &carriage, Backend backend);

struct ScheduleLayout {
  /// From the start of the arena's data, where Simple's inboxes come first.
  static constexpr size_t scratch = Gpu::arena_data_bytes / 4 * 3;
  static constexpr size_t outboxes = scratch / 2;
  /// For the network's inboxes, and as much for its outboxes.
  static constexpr size_t network_room = size_t{16} << 20;

  /// Throws a DeviceError if there is no room for the shape.
  ScheduleLayout(const ScheduleShape &shape, const Carriage &carriage, uint64_t block_bytes);

  uint64_t chunk_bytes;
  uint64_t slices;
  uint32_t slice_bytes;
  uint32_t slot_bytes;
  uint32_t slots;
  /// From the start of the medium's data.
  size_t inboxes;
};

/// Threads that have work in one slice of a chunk, if the block is wide enough.
unsigned busy_threads(Protocol protocol, unsigned slice_bytes);

} // namespace gpuccl
