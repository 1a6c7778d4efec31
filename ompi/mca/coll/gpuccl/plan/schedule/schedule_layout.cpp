#include "plan/schedule/schedule_layout.hpp"

#include "kernels/executor/execution.hpp"
#include "kernels/protocols/line_formats.hpp"
#include "plan/schedule/cost_model.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace gpuccl {
namespace {

/// A lane clears its lines at each call.
constexpr size_t most_line_room = size_t{4} << 20;
/// With as many slots as messages, a small call needs no credits.
constexpr size_t most_slots = 32;

/// Of data, in each `line_pair_bytes` of a slot.
size_t pair_payload(Protocol protocol) {
  switch (protocol) {
  case Protocol::ll: return size_t{LlFormat::pair_vectors} * vector_bytes;
  case Protocol::ll128: return size_t{Ll128Format::pair_vectors} * vector_bytes;
  default: return line_pair_bytes;
  }
}

/// Whole cache lines, unless that would leave most of them empty.
uint64_t granule_for(uint64_t bytes, const SlotOptions &slot_options) {
  return bytes >= 8 * wire_line_bytes ? wire_line_bytes
                                      : std::max(vector_bytes, slot_options.element_bytes);
}

/// One lane's slots, for messages of up to `count` chunks.
struct Fifo {
  size_t room;
  size_t count;

  [[nodiscard]] size_t longest_slice(Protocol protocol) const {
    const size_t pairs = room / messages_in_flight / line_pair_bytes;
    return protocol == Protocol::simple ? pairs * line_pair_bytes / count
                                        : pairs / count * pair_payload(protocol);
  }
  [[nodiscard]] size_t slot_bytes(size_t slice, Protocol protocol) const {
    return protocol == Protocol::simple
               ? round_up<size_t>(count * slice, line_pair_bytes)
               : count * divide_up(slice, pair_payload(protocol)) * line_pair_bytes;
  }
};

size_t linked_count(const ScheduleShape &shape) {
  return shape.most_linked_count > 0 ? shape.most_linked_count : std::max(shape.most_count, 1U);
}

/// That of an inbox, and that of a proxy.
std::array<Fifo, 2> fifos_of(const ScheduleShape &shape, const SlotOptions &slot_options) {
  const size_t most = slot_options.protocol == Protocol::simple ? SIZE_MAX : most_line_room;
  const size_t lanes = std::max(shape.most_lanes, 1U);
  const Fifo any{std::min<size_t>(slot_options.room, most) / lanes, std::max(shape.most_count, 1U)};
  if (slot_options.network_room == 0) {
    return {any, any};
  }
  const size_t crossing = shape.most_network_lanes > 0 ? shape.most_network_lanes : lanes;
  return {{{any.room, linked_count(shape)}, {slot_options.network_room / crossing, any.count}}};
}

} // namespace

SlotOptions proxied_slots(size_t element_bytes) {
  return {.slice_bytes = cost::most_network_message_bytes,
          .inbox_bytes = 2 << 20,
          .room = most_network_room,
          .element_bytes = static_cast<uint32_t>(element_bytes)};
}

SlotOptions network_slots(uint32_t room) {
  SlotOptions slot_options = proxied_slots(1);
  slot_options.network_room = std::exchange(slot_options.room, room);
  return slot_options;
}

size_t ScheduleLayout::longest_slice(const ScheduleShape &shape, const SlotOptions &slot_options) {
  const auto [inbox, proxy] = fifos_of(shape, slot_options);
  const size_t longest = std::min(
      {slot_options.slice_bytes * linked_count(shape) / proxy.count,
       inbox.longest_slice(slot_options.protocol), proxy.longest_slice(slot_options.protocol),
       scratch_room / scratch_sets / std::max(shape.most_scratch_chunks, 1U)});
  return shape.most_lanes <= max_lanes ? longest - longest % granule_for(longest, slot_options) : 0;
}

Protocol protocol_for(const SlotOptions &slot_options, Backend backend) {
  // A copy may arrive in any order, and on AMD a line takes more than one store.
  const bool splits_lines = slot_options.medium == Medium::host || backend == Backend::hip;
  return slot_options.by_copy_engine || (slot_options.protocol == Protocol::ll128 && splits_lines)
             ? Protocol::simple
             : slot_options.protocol;
}

ScheduleLayout::ScheduleLayout(const ScheduleShape &shape, const SlotOptions &slot_options,
                               uint64_t block_bytes) {
  const size_t longest = longest_slice(shape, slot_options);
  if (longest == 0) {
    throw DeviceError("the executor has no room for " + std::to_string(shape.most_lanes) +
                      " lanes with messages of " + std::to_string(shape.most_count) +
                      " chunks, and " + std::to_string(shape.most_scratch_chunks) +
                      " chunks of scratch");
  }
  const uint64_t granule = granule_for(longest, slot_options);

  const uint64_t share =
      std::max<uint64_t>(divide_up<uint64_t>(block_bytes, shape.block_chunks), 1);
  chunk_bytes = round_up(share, granule_for(share, slot_options));
  // Even slices, since a short last one would cost all the hops of a full one.
  const uint64_t even = divide_up(chunk_bytes, divide_up<uint64_t>(chunk_bytes, longest));
  slice_bytes = static_cast<uint32_t>(std::min(round_up(even, granule), chunk_bytes));
  slices = divide_up<uint64_t>(chunk_bytes, slice_bytes);
  const auto [inbox, proxy] = fifos_of(shape, slot_options);
  slot_bytes = inbox.slot_bytes(slice_bytes, slot_options.protocol);
  proxy_slot_bytes = proxy.slot_bytes(slice_bytes, slot_options.protocol);
  const size_t fitting =
      std::min(inbox.room / slot_bytes,
               std::min<size_t>(proxy.room, slot_options.inbox_bytes) / proxy_slot_bytes);
  slots = std::bit_floor(std::clamp<size_t>(fitting, messages_in_flight, most_slots));
}

unsigned busy_threads(Protocol protocol, unsigned slice_bytes) {
  return protocol == Protocol::ll128 ? line_pairs<Ll128Format>(slice_bytes) * line_seats
                                     : slice_bytes / vector_bytes;
}

} // namespace gpuccl
