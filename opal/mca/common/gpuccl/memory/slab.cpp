#include "memory/slab.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

/// Whole lines of any GPU's cache.
constexpr size_t block_granule = 256;

} // namespace

void Slab::FreeRanges::add(Block block) {
  const std::lock_guard lock(mutex);
  const auto after = by_address.find(block.data() + block.bytes);
  if (after != by_address.end() && after->second.segment == block.segment) {
    block.bytes += by_address.extract(after).mapped().bytes;
  }
  if (const auto next = by_address.lower_bound(block.data()); next != by_address.begin()) {
    Block &before = std::prev(next)->second;
    if (before.segment == block.segment && before.offset + before.bytes == block.offset) {
      before.bytes += block.bytes;
      return;
    }
  }
  by_address.emplace(block.data(), block);
}

// The shortest range that has all, so that lasting blocks break up no long one, or else the
// longest.
Slab::Handle Slab::carve(size_t least, size_t wanted) {
  const std::lock_guard lock(free_->mutex);
  auto &ranges = free_->by_address;
  const auto best = std::ranges::max_element(ranges, {}, [&](const auto &range) {
    return std::pair(std::min(range.second.bytes, wanted), ~range.second.bytes);
  });
  if (best == ranges.end() || best->second.bytes < least) {
    return nullptr;
  }
  const Block range = std::move(ranges.extract(best).mapped());
  const size_t bytes = std::min(range.bytes, wanted);
  if (bytes < range.bytes) {
    ranges.emplace(range.data() + bytes,
                   Block{range.segment, range.offset + bytes, range.bytes - bytes});
  }
  const auto give_back = [ranges = std::weak_ptr(free_)](const Block *block) {
    if (const std::shared_ptr<FreeRanges> alive = ranges.lock()) {
      alive->add(*block);
    }
    delete block;
  };
  return {new Block{range.segment, range.offset, bytes}, give_back};
}

void Slab::add_segment(size_t bytes) {
  free_->add({segments_.emplace_back(std::make_shared<Allocation>(allocate_(bytes))), 0, bytes});
  segment_bytes_ += bytes;
}

void Slab::grow(size_t least) {
  const size_t needed = round_up(least, device_page_bytes);
  if (segments_.empty() && needed < first_bytes) {
    try {
      return add_segment(first_bytes);
    } catch (const DeviceError &) {
      return add_segment(needed); // The GPU is nearly full.
    }
  }
  add_segment(needed);
}

Slab::Handle Slab::take(size_t least, size_t wanted) {
  least = round_up(std::max<size_t>(least, 1), block_granule);
  wanted = std::max(least, round_up(wanted, block_granule));
  const std::lock_guard lock(mutex_);
  if (Handle whole = carve(wanted, wanted)) {
    return whole;
  }
  end_loans();
  Handle block = carve(least, wanted);
  while (block == nullptr) {
    grow(least);
    block = carve(least, wanted);
  }
  return block;
}

Slab::Handle Slab::take_within(size_t bytes, size_t most_bytes) {
  bytes = round_up(std::max<size_t>(bytes, 1), block_granule);
  const std::lock_guard lock(mutex_);
  const size_t needed = round_up(bytes, device_page_bytes);
  const size_t room = most_bytes - segment_bytes_;
  if (Handle block = carve(bytes, bytes); block != nullptr || needed > room) {
    return block;
  }
  try {
    add_segment(std::clamp(segment_bytes_, needed, room));
  } catch (const DeviceError &) {
    return nullptr;
  }
  return carve(bytes, bytes);
}

void Slab::end_loans() {
  std::erase_if(loans_, [&](const auto &loan) {
    return loan.second.use_count() == 1 && counts_.at(loan.first) == 0;
  });
}

uint16_t Slab::lend(Handle block, unsigned peers) {
  const std::lock_guard lock(mutex_);
  // A count may be left from before a reset of the GPU.
  for (size_t index = 0; index < counts_.size(); ++index) {
    if (counts_[index] == 0 && loans_.try_emplace(index, block).second) {
      counts_[index] = peers;
      return index;
    }
  }
  throw DeviceError("this process has too many connections");
}

size_t Slab::lent_bytes() {
  const std::lock_guard lock(mutex_);
  end_loans();
  size_t bytes = 0;
  for (const auto &[index, block] : loans_) {
    bytes += block->bytes;
  }
  return bytes;
}

} // namespace gpuccl
