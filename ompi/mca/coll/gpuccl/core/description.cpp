#include "core/description.hpp"

#include "plan/algorithms/patterns.hpp"
#include "plan/algorithms/serve.hpp"

#include <algorithm>

namespace gpuccl {

// On a grid, what goes up a dimension arrives from below. Other edges between two ranks pair up in
// order.
uint32_t edge_of(const Neighbors &neighbors, Side side, int block) {
  const std::vector<int> &ranks = side == send_side ? neighbors.targets : neighbors.sources;
  if (neighbors.on_grid) {
    return side == send_side ? block : block ^ 1;
  }
  return std::count(ranks.begin(), ranks.begin() + block, ranks[block]);
}

bool Description::fits(const Collective &collective) {
  return collective.reduction && collective.communicator.remote_size == 0;
}

Description::Description(const Collective &collective)
    : reduction(collective.reduction.value_or(Reduction{})), facts(collective.facts),
      signature(collective.signature()) {
  const gpuccl_call &call = collective.call;
  const bool even = collective.has_even_blocks();
  describe(collective, send_side, even);
  describe(collective, recv_side, even);

  if (!collective.in_place) {
    return;
  }
  OwnBuffer &send = buffers[send_side];
  OwnBuffer &recv = buffers[recv_side];
  if (reduces(call.kind) && send.blocks > 1) {
    // The result goes to the start, over the input for a lower rank.
    recv.must_pass = collective.send.block(collective.communicator.rank).origin !=
                     collective.send.block(0).origin;
  } else if (send.blocks > 1 && send.in_pieces) {
    send.must_pass = recv.must_pass = true; // There is no kernel that swaps pieces.
  }
}

std::vector<std::shared_ptr<const PoolBlock>> Description::place_tables(Gpu &gpu) {
  std::vector<std::shared_ptr<const PoolBlock>> tables;
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (auto table = layouts[i]->place_table(gpu, strides[i])) {
      tables.push_back(std::move(table));
    }
  }
  return tables;
}

// The CPU reads the datatype's own table, and the GPU a copy.
Spot Description::spot(Side side, int block, size_t offset, Strides *copy_for_cpu) const {
  const BufferShape whole = shape(side);
  Spot spot = View::in_place(buffers[side].first, whole, offset).spot(block);
  if (spot.strides != nullptr && copy_for_cpu != nullptr) {
    *copy_for_cpu = *spot.strides;
    copy_for_cpu->table = layouts[whole.table[block].layout]->table.data();
    spot.strides = copy_for_cpu;
  }
  return spot;
}

void Description::describe(const Collective &collective, Side side, bool even) {
  const Buffer &given = collective.buffer(side);
  OwnBuffer &buffer = buffers[side];
  buffer.blocks = given.blocks();
  if (buffer.blocks == 0) {
    return;
  }
  const Block first = given.block(0);
  const size_t bytes = collective.bytes_of(first);
  buffer.first = first.origin;
  if (even && bytes == signature.block_bytes && (first.contiguous() || !reduction.copies()) &&
      (buffer.blocks == 1 || given.stride() == static_cast<ptrdiff_t>(bytes))) {
    buffer.first = buffer.low = first.first();
    buffer.bytes = bytes * buffer.blocks;
    buffer.high = buffer.low + buffer.bytes;
    return;
  }
  const Neighbors &neighbors = collective.neighbors;
  const std::vector<int> &peers = side == send_side ? neighbors.targets : neighbors.sources;
  const bool has_peers = peers.size() == static_cast<size_t>(buffer.blocks) &&
                         !(side == send_side && collective.gathers());
  buffer.table.reserve(buffer.blocks);
  for (int index = 0; index < buffer.blocks; ++index) {
    Block block = given.block(index);
    BlockEntry entry{};
    if (has_peers) {
      entry.peer = std::max(peers[index], -1);
      entry.edge = edge_of(neighbors, side, index);
      block.count = entry.peer < 0 ? 0 : block.count;
    }
    add_block(collective, buffer, block, entry);
  }
}

void Description::add_block(const Collective &collective, OwnBuffer &buffer, const Block &block,
                            BlockEntry entry) {
  entry.bytes = collective.bytes_of(block);
  entry.packed_offset = static_cast<uint32_t>(buffer.bytes);
  entry.layout = BlockEntry::contiguous;
  entry.offset = block.first() - buffer.first;
  char *low = block.first();
  char *high = low + entry.bytes;
  if (entry.bytes > 0 && reduction.copies() && !block.contiguous()) {
    const auto layout = TypeLayout::of(collective.host, block.handle, block.type);
    entry.layout = static_cast<int32_t>(std::ranges::find(layouts, layout) - layouts.begin());
    if (static_cast<size_t>(entry.layout) == layouts.size()) {
      layouts.push_back(layout);
      strides.push_back(layout->strides);
    }
    entry.offset = block.origin + layout->first - buffer.first;
    std::tie(low, high) = block.range();
    buffer.in_pieces = true;
    buffer.must_pass |= !layout->table.empty(); // Only its owner has the table.
  }
  if (entry.bytes > 0) {
    buffer.low = buffer.bytes == 0 ? low : std::min(buffer.low, low);
    buffer.high = std::max(buffer.high, high);
  }
  buffer.bytes += entry.bytes;
  buffer.table.push_back(entry);
}

} // namespace gpuccl
