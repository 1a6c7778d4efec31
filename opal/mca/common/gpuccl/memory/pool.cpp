#include "memory/pool.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl {
namespace {

bool is_free(const std::shared_ptr<PoolBlock> &block) { return block.use_count() == 1; }

size_t size_for(size_t bytes) { return std::bit_ceil(std::max(bytes, page_bytes)); }

} // namespace

PoolBlock::PoolBlock(std::shared_ptr<Device> device, MemoryKind kind, size_t bytes)
    : device_(std::move(device)), bytes_(round_up(bytes, page_bytes)),
      on_device_(kind != MemoryKind::pinned) {
  if (device_ != nullptr) {
    allocation_.emplace(*device_, bytes_, kind);
    return;
  }
  host_.reset(static_cast<char *>(std::aligned_alloc(page_bytes, bytes_)));
  if (host_ == nullptr) {
    throw std::bad_alloc();
  }
}

std::shared_ptr<PoolBlock> Pool::find_free(size_t size) {
  constexpr size_t most_polls = 32;
  auto &[blocks, next] = classes_.at(std::countr_zero(size));
  for (size_t polls = std::min(blocks.size(), most_polls); polls > 0; --polls, ++next) {
    next = next < blocks.size() ? next : 0;
    if (is_free(blocks[next])) {
      return blocks[next];
    }
  }
  return nullptr;
}

std::shared_ptr<PoolBlock> Pool::add(size_t size, size_t most_bytes) {
  if (size > most_bytes - std::min(kept_bytes_, most_bytes)) {
    return nullptr;
  }
  auto block = std::make_shared<PoolBlock>(device_, kind_, size);
  classes_.at(std::countr_zero(size)).blocks.push_back(block);
  kept_bytes_ += size;
  return block;
}

std::shared_ptr<PoolBlock> Pool::take_kept(size_t bytes) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<PoolBlock> block = find_free(size_for(bytes));
  return block != nullptr ? block : add(size_for(bytes), most_bytes_);
}

std::shared_ptr<PoolBlock> Pool::take(size_t bytes) {
  const std::lock_guard lock(mutex_);
  const size_t size = size_for(bytes);
  // While freed blocks pile up, they are better used again.
  const size_t most = device_ != nullptr && device_->deferred_free.backlog_bytes() > most_bytes_
                          ? SIZE_MAX
                          : most_bytes_;
  shrink_to(most, size);
  std::shared_ptr<PoolBlock> block = find_free(size);
  if (block == nullptr && size <= most) {
    shrink_to(most - size, size);
    block = add(size, most);
  }
  return block != nullptr ? block : std::make_shared<PoolBlock>(device_, kind_, bytes);
}

// While thousands of blocks are in use, a search for each new one would take quadratic time.
void Pool::shrink_to(size_t bytes, size_t wanted) {
  if (kept_bytes_ <= bytes || (unsearched_bytes_ += wanted) < most_bytes_ / 64) {
    return;
  }
  unsearched_bytes_ = 0;
  for (size_t power = classes_.size(); power-- > 0 && kept_bytes_ > bytes;) {
    kept_bytes_ -= std::erase_if(classes_.at(power).blocks, is_free) << power;
  }
}

} // namespace gpuccl
