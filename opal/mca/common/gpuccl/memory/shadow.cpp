#include "memory/shadow.hpp"

#include <algorithm>
#include <climits>
#include <cstring>
#include <sys/mman.h>

namespace gpuccl {
namespace {

char *shifted(const char *address, uintptr_t shift) {
  return same_bits<char *>(reinterpret_cast<uintptr_t>(address) + shift);
}

} // namespace

Shadow::~Shadow() {
  if (mapping_ != nullptr) {
    munmap(mapping_, mapping_bytes_);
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

char *Shadow::allocate(const char *origin) {
  uintptr_t low = UINTPTR_MAX;
  uintptr_t high = 0;
  for (std::vector<Run> &runs : runs_) {
    merge_last_piece(runs);
    for (const Run &run : runs) {
      low = std::min(low, reinterpret_cast<uintptr_t>(run.first) / page_bytes * page_bytes);
      high = std::max(high, reinterpret_cast<uintptr_t>(run.first) + run.span());
    }
  }
  // Unreserved, so that holes take no memory however wide they are.
  void *mapping = mmap(nullptr, high - low, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw std::bad_alloc();
  }
  mapping_ = static_cast<char *>(mapping);
  mapping_bytes_ = high - low;
  shift_ = reinterpret_cast<uintptr_t>(mapping) - low;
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
