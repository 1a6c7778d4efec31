#include "exec/schedule_layout.hpp"

#include "kernels/executor/execution.hpp"
#include "kernels/protocols/line_formats.hpp"

#include <algorithm>
#include <bit>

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

size_t lane_room_for(const ScheduleShape &shape, const SlotOptions &slot_options) {
  const size_t most = slot_options.protocol == Protocol::simple ? SIZE_MAX : most_line_room;
  return std::min<size_t>(slot_options.room, most) / std::max(shape.most_lanes, 1U);
}

size_t longest_slice(const ScheduleShape &shape, const SlotOptions &slot_options) {
  const size_t slot =
      lane_room_for(shape, slot_options) / messages_in_flight / std::max(shape.most_count, 1U);
  return std::min(
      {size_t{slot_options.slice_bytes},
       slot / line_pair_bytes * pair_payload(slot_options.protocol),
       ScheduleLayout::scratch_room / scratch_sets / std::max(shape.most_scratch_chunks, 1U)});
}

} // namespace

bool ScheduleLayout::fits(const ScheduleShape &shape, const SlotOptions &slot_options) {
  return longest_slice(shape, slot_options) >= granule_for(0, slot_options) &&
         shape.most_lanes <= max_lanes;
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
  const size_t payload = pair_payload(slot_options.protocol);
  const size_t count = std::max(shape.most_count, 1U);
  const size_t lane_room = lane_room_for(shape, slot_options);
  size_t longest = longest_slice(shape, slot_options);
  if (!fits(shape, slot_options)) {
    throw DeviceError("the executor has no room for " + std::to_string(shape.most_lanes) +
                      " lanes with messages of " + std::to_string(count) + " chunks, and " +
                      std::to_string(shape.most_scratch_chunks) + " chunks of scratch");
  }
  const uint64_t granule = granule_for(longest, slot_options);
  longest -= longest % granule;

  const uint64_t share =
      std::max<uint64_t>(divide_up<uint64_t>(block_bytes, shape.block_chunks), 1);
  chunk_bytes = round_up(share, granule_for(share, slot_options));
  // Even slices, since a short last one would cost all the hops of a full one.
  const uint64_t even = divide_up(chunk_bytes, divide_up<uint64_t>(chunk_bytes, longest));
  slice_bytes = static_cast<uint32_t>(std::min(round_up(even, granule), chunk_bytes));
  slices = divide_up<uint64_t>(chunk_bytes, slice_bytes);
  slot_bytes = count * divide_up<size_t>(slice_bytes, payload) * line_pair_bytes;
  slots = std::bit_floor(
      std::clamp<size_t>(std::min<size_t>(lane_room, slot_options.inbox_bytes) / slot_bytes,
                         messages_in_flight, most_slots));
}

unsigned busy_threads(Protocol protocol, unsigned slice_bytes) {
  return protocol == Protocol::ll128 ? line_pairs<Ll128Format>(slice_bytes) * line_seats
                                     : slice_bytes / vector_bytes;
}

} // namespace gpuccl
