#include "memory/pool.hpp"

#include <algorithm>
#include <bit>

namespace gpuccl {
namespace {

bool is_free(const std::shared_ptr<PoolBlock> &block) { return block.use_count() == 1; }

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

std::shared_ptr<PoolBlock> Pool::take(size_t bytes) {
  const size_t size = std::bit_ceil(std::max(bytes, page_bytes));
  // While freed blocks pile up, they are better used again.
  const size_t most = device_ != nullptr && device_->disposal.backlog_bytes() > most_bytes_
                          ? SIZE_MAX
                          : most_bytes_;
  shrink_to(most);
  auto &alike = blocks_[std::countr_zero(size)];
  if (const auto found = std::ranges::find_if(alike, is_free); found != alike.end()) {
    return *found;
  }
  if (size > most) {
    return std::make_shared<PoolBlock>(device_, kind_, bytes);
  }
  shrink_to(most - size);
  auto block = std::make_shared<PoolBlock>(device_, kind_, size);
  if (kept_bytes_ + size <= most) {
    kept_bytes_ += size;
    alike.push_back(block);
  }
  return block;
}

void Pool::shrink_to(size_t bytes) {
  for (size_t power = blocks_.size(); power-- > 0 && kept_bytes_ > bytes;) {
    kept_bytes_ -= std::erase_if(blocks_[power], is_free) << power;
  }
}

} // namespace gpuccl
