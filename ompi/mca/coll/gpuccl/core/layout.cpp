#include "core/layout.hpp"

#include "core/buffer.hpp"
#include "transport/gpu.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

namespace gpuccl {
namespace {

using Kept = std::shared_ptr<const TypeLayout>;

/// Sees whether pieces are those of nested loops, without keeping them.
class LoopFinder {
public:
  /// The offset is from the first piece.
  void add(uint64_t offset, size_t bytes) {
    found_.run_bytes = pieces_ == 0 ? bytes : found_.run_bytes;
    regular_ &= bytes == found_.run_bytes;
    if (pieces_ == inner_pieces_) {
      found_.strides[loop_] = offset;
    } else if (regular_ && offset != offset_of(pieces_)) {
      open_loop(offset);
    }
    ++pieces_;
  }
  [[nodiscard]] std::optional<Strides> result() const {
    Strides loops = found_;
    loops.counts[loop_] = pieces_ > 1 ? pieces_ / inner_pieces_ : 0;
    return regular_ && pieces_ % inner_pieces_ == 0 ? std::optional(loops) : std::nullopt;
  }

private:
  [[nodiscard]] uint64_t offset_of(uint64_t piece) const {
    uint64_t offset = 0;
    for (unsigned inner = 0; inner < loop_; piece /= found_.counts[inner++]) {
      offset += piece % found_.counts[inner] * found_.strides[inner];
    }
    return offset + piece * found_.strides[loop_];
  }
  void open_loop(uint64_t stride) {
    regular_ = pieces_ % inner_pieces_ == 0 && loop_ + 1 < Strides::max_inner_loops;
    if (regular_) {
      found_.counts[loop_] = pieces_ / std::exchange(inner_pieces_, pieces_);
      found_.strides[++loop_] = stride;
    }
  }

  Strides found_{};
  bool regular_ = true;
  /// The outermost so far, and the pieces in one of its turns.
  unsigned loop_ = 0;
  uint64_t inner_pieces_ = 1;
  uint64_t pieces_ = 0;
};

/// Gives the position, offset and length of each piece, with those that touch made one.
template <class Visit> void visit_runs(const gpuccl_host &host, const Block &element, Visit visit) {
  Piece piece{};
  size_t length = 0;
  element.visit_pieces(host, [&](const char *address, size_t bytes) {
    const auto offset = reinterpret_cast<intptr_t>(address);
    if (length > 0 && offset != piece.offset + static_cast<ptrdiff_t>(length)) {
      visit(piece, length);
      piece.position += std::exchange(length, 0);
    }
    piece.offset = length == 0 ? offset : piece.offset;
    length += bytes;
  });
  visit(piece, length);
}

/// Up to here, every piece is a sample.
constexpr size_t few_pieces = 16;

/// The ends of each stretch in which pieces lie close, and one in each device page between.
std::vector<ptrdiff_t> sample_table(std::span<const Piece> table, ptrdiff_t first) {
  constexpr int cell_shift = 16;
  std::map<ptrdiff_t, std::pair<ptrdiff_t, ptrdiff_t>> cells;
  auto cell = cells.end();
  for (const Piece &piece : table) {
    const ptrdiff_t offset = first + piece.offset;
    if (cell == cells.end() || cell->first != offset >> cell_shift) {
      cell = cells.try_emplace(offset >> cell_shift, offset, offset).first;
    }
    cell->second = {std::min(cell->second.first, offset), std::max(cell->second.second, offset)};
  }
  std::vector<ptrdiff_t> samples;
  for (const auto &[index, ends] : cells) {
    if (!cells.contains(index - 1) || index % (device_page_bytes >> cell_shift) == 0) {
      samples.push_back(ends.first);
    }
    if (!cells.contains(index + 1)) {
      samples.push_back(ends.second);
    }
  }
  return samples;
}

} // namespace

TypeLayout::TypeLayout(const gpuccl_host &host, void *type, const gpuccl_type &facts) {
  static std::atomic<uint64_t> last_id = 0;
  id = ++last_id;
  const Block element{nullptr, 1, type, facts};
  uint64_t bits = facts.size | facts.extent;
  ptrdiff_t low = PTRDIFF_MAX;
  ptrdiff_t high = PTRDIFF_MIN;
  LoopFinder loops;
  visit_runs(host, element, [&](const Piece &piece, size_t bytes) {
    first = piece.position == 0 ? piece.offset : first;
    low = std::min(low, piece.offset);
    high = std::max(high, piece.offset + static_cast<ptrdiff_t>(bytes));
    bits |= piece.position | (piece.offset - first);
    loops.add(piece.offset - first, bytes);
    if (samples.size() <= few_pieces) {
      samples.push_back(piece.offset);
    }
  });
  if (const std::optional<Strides> found = loops.result()) {
    strides = *found;
  } else {
    visit_runs(host, element, [&](const Piece &piece, size_t) {
      table.push_back({piece.position, piece.offset - first});
    });
    strides.run_bytes = facts.size;
    strides.table_size = table.size();
  }
  if (samples.size() > few_pieces) {
    samples = table.empty() ? std::vector{low, high - 1} : sample_table(table, first);
  }
  strides.outer_stride = facts.extent;
  strides.alignment_bits = bits;
}

Kept TypeLayout::of(const gpuccl_host &host, void *type, const gpuccl_type &facts) {
  // Replacing one thread's note would free it under another.
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (const void *kept = host.type_note(type)) {
    return *static_cast<const Kept *>(kept);
  }
  auto layout = std::make_shared<const TypeLayout>(host, type, facts);
  host.set_type_note(type, new Kept(layout));
  return layout;
}

std::shared_ptr<const PoolBlock> TypeLayout::place_table(Gpu &gpu, Strides &copy) const {
  if (table.empty()) {
    return nullptr;
  }
  std::shared_ptr<const PoolBlock> placed =
      gpu.table(id, table.data(), table.size() * sizeof(Piece));
  copy.table = reinterpret_cast<const Piece *>(placed->data());
  return placed;
}

} // namespace gpuccl

void gpuccl_free_type_note(void *note) { delete static_cast<gpuccl::Kept *>(note); }
