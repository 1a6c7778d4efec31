// The device memory that a process's communicators take their connections and passages from. None
// ever waits for another's: where too little is left, the slab grows. Thread-safe.
#pragma once

#include "device/allocation.hpp"

#include <map>

namespace gpuccl {

/// For each block that is lent: the peers that may still write to it. They count down themselves.
using LoanCounts = std::array<std::atomic<uint8_t>, size_t{1} << 16>;

class Slab {
public:
  /// What it starts with, which few processes outgrow.
  static constexpr size_t first_bytes = size_t{56} << 20;

  struct Block {
    std::shared_ptr<const Allocation> segment;
    size_t offset;
    size_t bytes;

    [[nodiscard]] char *data() const { return segment->get() + offset; }
  };
  /// The block is free again once this is dropped.
  using Handle = std::shared_ptr<const Block>;

  Slab(std::function<Allocation(size_t bytes)> allocate, LoanCounts &counts)
      : allocate_(std::move(allocate)), counts_(counts) {}

  /// As near to `wanted` as there is room for, and at least `least`.
  Handle take(size_t least, size_t wanted);
  Handle take(size_t bytes) { return take(bytes, bytes); }
  /// For a slab that starts small and doubles. Null if it would outgrow `most_bytes`, or cannot
  /// grow.
  Handle take_within(size_t bytes, size_t most_bytes);

  /// Keeps the block until that many peers have counted down. Returns the index of their count.
  uint16_t lend(Handle block, unsigned peers);
  /// Of the blocks that are lent, or that have been and are still held.
  size_t lent_bytes();

private:
  struct FreeRanges {
    void add(Block block);

    std::mutex mutex;
    std::map<const char *, Block> by_address;
  };

  Handle carve(size_t least, size_t wanted);
  void grow(size_t least);
  void add_segment(size_t bytes);
  void end_loans();

  std::function<Allocation(size_t)> allocate_;
  LoanCounts &counts_;
  std::shared_ptr<FreeRanges> free_ = std::make_shared<FreeRanges>();
  std::mutex mutex_;
  std::vector<std::shared_ptr<const Allocation>> segments_;
  size_t segment_bytes_ = 0;
  std::map<uint16_t, Handle> loans_;
};

} // namespace gpuccl
