// This process's mappings of one peer's allocations.
#pragma once

#include "memory/exports.hpp"

namespace gpuccl {

class Imports {
public:
  Imports(Device &device, const ExportTable &table) : device_(device), table_(table) {}
  Imports(const Imports &) = delete;
  Imports &operator=(const Imports &) = delete;
  ~Imports();

  /// Maps the allocation's base, for as long as the owner holds the export.
  char *acquire(ExportSlot slot);
  /// The same, or null while closing is put off and would then keep too much freed memory alive.
  char *try_acquire(ExportSlot slot);
  /// That mapping if it is open, or else null. Needs no lock while the owner holds the export.
  [[nodiscard]] char *find(ExportSlot slot) const {
    const Mapping &mapping = mappings_[slot];
    const uint64_t serial = table_.entries[slot].serial.load(std::memory_order_relaxed);
    return mapping.serial.load(std::memory_order_acquire) == serial ? mapping.base : nullptr;
  }
  /// Only for an export that lasts one call.
  void release(ExportSlot slot);

  /// Closes the mappings that the owner has withdrawn.
  void sweep();

private:
  struct Mapping {
    char *base = nullptr;
    std::atomic<uint64_t> serial = 0;
    size_t bytes = 0;
    unsigned users = 0;
  };

  void close(Mapping &mapping);

  Device &device_;
  const ExportTable &table_;
  std::array<Mapping, ExportTable::slots> mappings_;
};

} // namespace gpuccl
