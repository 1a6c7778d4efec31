#include "memory/imports.hpp"

#include "device/faults.hpp"

#include <utility>

namespace gpuccl {

Imports::~Imports() {
  for (Mapping &mapping : mappings_) {
    close(mapping);
  }
}

char *Imports::acquire(ExportSlot slot) {
  Mapping &mapping = mappings_[slot];
  const ExportTable::Entry &entry = table_.entries[slot];
  if (const uint64_t serial = entry.serial.load(std::memory_order_acquire);
      mapping.serial != serial) {
    // First, so that a loop of allocate, communicate and free holds no more than one round's
    // memory.
    sweep();
    fault_point(Fault::import_memory);
    mapping.base = device_.import_memory(entry.handle);
    mapping.bytes = entry.bytes;
    mapping.serial.store(serial, std::memory_order_release);
  }
  mapping.users += entry.for_one_call ? 1 : 0;
  return mapping.base;
}

char *Imports::try_acquire(ExportSlot slot) {
  if (find(slot) == nullptr && device_.disposal.is_put_off()) {
    sweep();
    if (table_.entries[slot].for_one_call || device_.backlog_is_full()) {
      return nullptr;
    }
  }
  return acquire(slot);
}

void Imports::release(ExportSlot slot) {
  Mapping &mapping = mappings_[slot];
  if (--mapping.users == 0) {
    close(mapping);
  }
}

void Imports::sweep() {
  for (size_t slot = 0; slot < mappings_.size(); ++slot) {
    Mapping &mapping = mappings_[slot];
    if (mapping.base != nullptr && mapping.users == 0 &&
        mapping.serial != table_.entries[slot].serial) {
      close(mapping);
    }
  }
}

void Imports::close(Mapping &mapping) {
  if (mapping.base != nullptr) {
    mapping.serial = 0;
    device_.dispose_of_import(std::exchange(mapping.base, nullptr), mapping.bytes);
  }
}

} // namespace gpuccl
