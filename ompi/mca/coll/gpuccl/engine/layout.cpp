#include "engine/layout.hpp"

#include "engine/buffer.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>

namespace gpuccl {
namespace {

using Kept = std::shared_ptr<const TypeLayout>;

/// Takes off the innermost loop, and leaves the offsets at which it starts.
bool peel_loop(std::vector<int64_t> &offsets, uint64_t &count, uint64_t &stride) {
  const int64_t step = offsets[1] - offsets[0];
  size_t length = 2;
  while (length < offsets.size() && offsets[length] - offsets[length - 1] == step) {
    ++length;
  }
  if (offsets.size() % length != 0) {
    return false;
  }
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (i % length != 0 && offsets[i] - offsets[i - 1] != step) {
      return false;
    }
  }
  for (size_t i = 0; i < offsets.size() / length; ++i) {
    offsets[i] = offsets[i * length];
  }
  offsets.resize(offsets.size() / length);
  count = length;
  stride = step;
  return true;
}

bool find_loops(const std::vector<Piece> &pieces, size_t size, Strides &strides) {
  strides.run_bytes = size / pieces.size();
  std::vector<int64_t> offsets;
  for (const Piece &piece : pieces) {
    if (piece.position != offsets.size() * strides.run_bytes) {
      return false;
    }
    offsets.push_back(piece.offset);
  }
  for (unsigned loop = 0; loop < Strides::max_inner_loops && offsets.size() > 1; ++loop) {
    if (!peel_loop(offsets, strides.counts[loop], strides.strides[loop])) {
      return false;
    }
  }
  return offsets.size() == 1 && size % pieces.size() == 0;
}

} // namespace

TypeLayout::TypeLayout(std::vector<Piece> pieces, size_t size, ptrdiff_t extent)
    : first(pieces.front().offset) {
  static std::atomic<uint64_t> last_id = 0;
  id = ++last_id;
  uint64_t bits = size | extent;
  for (size_t i = 0; i < pieces.size(); ++i) {
    const uint64_t end = i + 1 < pieces.size() ? pieces[i + 1].position : size;
    low = std::min(low, pieces[i].offset);
    high = std::max(high, pieces[i].offset + static_cast<ptrdiff_t>(end - pieces[i].position));
    pieces[i].offset -= first;
    bits |= pieces[i].position | pieces[i].offset;
  }
  if (!find_loops(pieces, size, strides)) {
    strides = {};
    strides.run_bytes = size;
    strides.table_size = pieces.size();
    table = std::move(pieces);
  }
  strides.outer_stride = extent;
  strides.alignment_bits = bits;
}

Kept TypeLayout::of(const gpuccl_host &host, void *type, const gpuccl_type &facts) {
  // Replacing one thread's note would free it under another.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const void *kept = host.type_note(type)) {
    return *static_cast<const Kept *>(kept);
  }
  std::vector<Piece> pieces;
  uint64_t position = 0;
  Block{nullptr, 1, type, facts}.visit_pieces(host, [&](const char *address, size_t bytes) {
    const auto offset = reinterpret_cast<intptr_t>(address);
    if (pieces.empty() ||
        offset - pieces.back().offset != static_cast<int64_t>(position - pieces.back().position)) {
      pieces.push_back({position, offset});
    }
    position += bytes;
  });
  auto layout = std::make_shared<const TypeLayout>(std::move(pieces), facts.size, facts.extent);
  host.set_type_note(type, new Kept(layout));
  return layout;
}

} // namespace gpuccl

void gpuccl_free_type_note(void *note) { delete static_cast<gpuccl::Kept *>(note); }
