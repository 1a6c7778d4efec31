// Every threshold that chooses between two right ways of doing a thing.
#pragma once

#include "kernels/reductions.hpp"
#include "schedule/kinds.h"

namespace gpuccl::cost {

/// Whether every rank should read all small host inputs itself, where the stock component would
/// take several steps.
bool inline_pays(gpuccl_kind kind, const ReductionFacts &facts, int ranks, size_t send_bytes,
                 size_t recv_bytes);

/// The part of a transfer that each server takes. A launch is not worth less than some size.
size_t slice_bytes(size_t bytes, int servers);

/// Whether a call on mapped buffers is worth more than one launch.
bool sharing_out_pays(size_t bytes_per_rank);

/// For narrow floats: whether to keep rank order, where a schedule that rounds at each hop is
/// quicker.
bool rounding_once_pays(double in_order_us, double quickest_us);

/// For an allocation that may not stay mapped: whether mapping it beats the arena.
bool one_call_mapping_pays(size_t allocation_bytes, size_t moved_bytes, bool time_sliced);

/// Sets the relay's pattern, piece, tiles, blocks and patience from its bytes and ranks.
void shape_relay(Relay &relay, bool reduces, unsigned max_blocks, size_t arena_bytes,
                 bool time_sliced);

} // namespace gpuccl::cost
