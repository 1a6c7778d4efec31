#include "device/cpu/guarded_memory.hpp"

#include <sys/mman.h>

namespace gpuccl::cpu {

char *GuardedMemory::allocate(size_t bytes, MemoryKind kind) {
  auto segment = std::make_unique<SharedSegment>("gpuccl-device", bytes);
  // At one distance from its bytes, so that a datatype may join several allocations.
  const uintptr_t wanted = reinterpret_cast<uintptr_t>(segment->data()) - (uintptr_t{1} << 39);
  void *guarded =
      mmap(same_bits<void *>(wanted), bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (guarded == MAP_FAILED) {
    throw DeviceError("the CPU back end is out of address space");
  }
  const std::lock_guard lock(mutex_);
  entries_.emplace(static_cast<char *>(guarded), Entry{std::move(segment), ++last_id_, kind});
  bytes_in_use_ += bytes;
  return static_cast<char *>(guarded);
}

void GuardedMemory::deallocate(char *guarded) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.extract(guarded);
  const size_t bytes = entry.mapped().segment->address().bytes;
  entry.mapped().segment->discard();
  munmap(guarded, bytes);
  bytes_in_use_ -= bytes;
}

char *GuardedMemory::allocate_pinned(size_t bytes) {
  char *const memory = new (std::align_val_t{page_bytes}) char[bytes];
  const std::lock_guard lock(mutex_);
  pinned_.emplace(memory, bytes);
  ++pinned_count_;
  return memory;
}

void GuardedMemory::deallocate_pinned(char *memory) {
  const std::lock_guard lock(mutex_);
  pinned_count_ -= pinned_.erase(memory);
  operator delete[](memory, std::align_val_t{page_bytes});
}

const GuardedMemory::Entries::value_type *GuardedMemory::find(const char *address) const {
  auto after = entries_.upper_bound(address);
  if (after == entries_.begin()) {
    return nullptr;
  }
  const auto &entry = *--after;
  return address < entry.first + entry.second.segment->address().bytes ? &entry : nullptr;
}

Location GuardedMemory::locate(const void *address) const {
  if (bytes_in_use_ == 0 && pinned_count_ == 0) {
    return {};
  }
  const std::lock_guard lock(mutex_);
  const auto *entry = find(static_cast<const char *>(address));
  if (entry == nullptr) {
    const auto after = pinned_.upper_bound(static_cast<const char *>(address));
    if (after == pinned_.begin()) {
      return {};
    }
    const auto &[base, bytes] = *std::prev(after);
    return address < base + bytes ? Location{.base = base, .bytes = bytes, .pinned = true}
                                  : Location{};
  }
  return {.allocation = entry->second.id,
          .base = entry->first,
          .bytes = entry->second.segment->address().bytes};
}

bool GuardedMemory::is_plain(char *guarded) const {
  const std::lock_guard lock(mutex_);
  const MemoryKind kind = entries_.at(guarded).kind;
  return kind == MemoryKind::plain || kind == MemoryKind::coherent;
}

SegmentAddress GuardedMemory::segment_of(char *guarded) const {
  const std::lock_guard lock(mutex_);
  return entries_.at(guarded).segment->address();
}

char *GuardedMemory::unguard(const char *address) const {
  if (bytes_in_use_ != 0) {
    const std::lock_guard lock(mutex_);
    if (const auto *entry = find(address)) {
      return entry->second.segment->data() + (address - entry->first);
    }
  }
  return const_cast<char *>(address);
}

} // namespace gpuccl::cpu
