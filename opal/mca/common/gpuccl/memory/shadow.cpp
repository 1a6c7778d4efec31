#include "memory/shadow.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <map>
#include <sys/mman.h>
#include <utility>

namespace gpuccl {
namespace {

char *shifted(const char *address, uintptr_t shift) {
  return same_bits<char *>(reinterpret_cast<uintptr_t>(address) + shift);
}

} // namespace

Shadow::~Shadow() { unmap(); }

void Shadow::unmap() {
  for (const std::span<char> mapping : std::exchange(mappings_, {})) {
    munmap(mapping.data(), mapping.size());
  }
}

void Shadow::add(Direction direction, char *address, size_t bytes) {
  std::vector<Run> &runs = runs_.at(static_cast<size_t>(direction));
  if (!runs.empty() && runs.back().first + runs.back().bytes == address) {
    runs.back().bytes += bytes;
    return;
  }
  merge_last_piece(runs);
  runs.push_back({address, bytes, 1, 0});
}

void Shadow::merge_last_piece(std::vector<Run> &runs) {
  if (runs.size() < 2) {
    return;
  }
  const Run &piece = runs.back();
  Run &run = runs[runs.size() - 2];
  const auto distance = static_cast<size_t>(piece.first - run.first);
  const size_t stride = run.rows == 1 ? distance : run.stride;
  if (piece.bytes == run.bytes && stride >= run.bytes && stride <= INT_MAX &&
      distance == run.rows * stride) {
    run.stride = stride;
    ++run.rows;
    runs.pop_back();
  }
}

std::vector<Shadow::Island> Shadow::find_islands() {
  constexpr unsigned tebibyte_bits = 40;
  std::map<uintptr_t, Island> by_tebibyte;
  for (std::vector<Run> &runs : runs_) {
    merge_last_piece(runs);
    for (const Run &run : runs) {
      const auto first = reinterpret_cast<uintptr_t>(run.first);
      Island &island = by_tebibyte[first >> tebibyte_bits];
      island.low = std::min(island.low, first / page_bytes * page_bytes);
      island.high = std::max(island.high, first + run.span());
    }
  }
  std::vector<Island> islands;
  for (const auto &[tebibyte, island] : by_tebibyte) {
    if (!islands.empty() && island.low < islands.back().high + (uintptr_t{1} << tebibyte_bits)) {
      islands.back().high = std::max(islands.back().high, island.high);
    } else {
      islands.push_back(island);
    }
  }
  return islands;
}

char *Shadow::map(const Island &island, uintptr_t wanted) {
  // Unreserved, so that holes take no memory however wide they are.
  void *mapping = mmap(same_bits<void *>(wanted), island.high - island.low, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  return mappings_.emplace_back(static_cast<char *>(mapping), island.high - island.low).data();
}

// From MPI_BOTTOM, a datatype can span more than any gap in the address space. Its islands then
// need gaps at one distance from each.
void Shadow::map_apart(std::span<const Island> islands) {
  const auto fits = [&](const Island &island) {
    const uintptr_t wanted = island.low + shift_;
    return reinterpret_cast<uintptr_t>(map(island, wanted)) == wanted;
  };
  // The longest first, which stay clear of a heap or a stack that grows.
  for (uintptr_t distance = uintptr_t{1} << 45; distance >= page_bytes;
       distance = distance / 8 * 7 / page_bytes * page_bytes) {
    for (const uintptr_t shift : {-distance, distance}) {
      shift_ = shift;
      if (std::ranges::all_of(islands, fits)) {
        return;
      }
      unmap();
    }
  }
  throw std::bad_alloc();
}

char *Shadow::allocate(const char *origin) {
  const std::vector<Island> islands = find_islands();
  if (islands.size() == 1) {
    shift_ = reinterpret_cast<uintptr_t>(map(islands[0], 0)) - islands[0].low;
  } else {
    map_apart(islands);
  }
  return shifted(origin, shift_);
}

void Shadow::copy(Direction direction) const {
  const bool inward = direction == Direction::in;
  for (const Run &run : runs_.at(static_cast<size_t>(direction))) {
    const Location location = runtimes_.locate(run.first);
    if (location.covers(run.first, run.span())) {
      copy(run, location, inward);
      continue;
    }
    // A datatype may gather pieces from several allocations, and from the host.
    for (size_t row = 0; row < run.rows; ++row) {
      char *first = run.first + row * run.stride;
      for (size_t left = run.bytes; left > 0;) {
        const Location part = runtimes_.locate(first);
        const size_t bytes =
            part.covers(first, 1) ? std::min<size_t>(left, part.base + part.bytes - first) : left;
        copy({first, bytes, 1, 0}, part, inward);
        first += bytes;
        left -= bytes;
      }
    }
  }
}

void Shadow::copy(const Run &run, const Location &location, bool inward) const {
  char *twin = shifted(run.first, shift_);
  const StridedCopy copy{inward ? run.first : twin, inward ? twin : run.first, run.bytes, run.rows,
                         run.stride};
  if (location.on_device()) {
    location.runtime->copy(location, copy);
  } else {
    std::memcpy(copy.to, copy.from, copy.bytes);
  }
}

} // namespace gpuccl
