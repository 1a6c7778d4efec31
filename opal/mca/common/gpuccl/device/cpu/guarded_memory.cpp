#include "device/cpu/guarded_memory.hpp"

#include <sys/mman.h>

namespace gpuccl::cpu {

char *GuardedMemory::allocate(size_t bytes, MemoryKind kind) {
  auto segment = std::make_unique<SharedSegment>("gpuccl-device", bytes);
  void *guarded = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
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
  const size_t bytes = entries_.extract(guarded).mapped().segment->address().bytes;
  munmap(guarded, bytes);
  bytes_in_use_ -= bytes;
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
  if (bytes_in_use_ == 0) {
    return {};
  }
  const std::lock_guard lock(mutex_);
  const auto *entry = find(static_cast<const char *>(address));
  if (entry == nullptr) {
    return {};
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

char *GuardedMemory::import_segment(const SegmentAddress &address) {
  auto segment = std::make_unique<SharedSegment>(address);
  char *mapping = segment->data();
  const std::lock_guard lock(mutex_);
  imports_.emplace(mapping, std::move(segment));
  return mapping;
}

void GuardedMemory::close_import(char *mapping) {
  const std::lock_guard lock(mutex_);
  imports_.erase(mapping);
}

} // namespace gpuccl::cpu
