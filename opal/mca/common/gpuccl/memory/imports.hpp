// This process's mappings of one peer's allocations.
#pragma once

#include "memory/exports.hpp"

#include <vector>

namespace gpuccl {

class Imports {
public:
  Imports(Device &device, const ExportTable &table) : device_(device), table_(table) {}
  Imports(const Imports &) = delete;
  Imports &operator=(const Imports &) = delete;
  ~Imports();

  /// Maps the allocation's base, for as long as the owner holds the export.
  char *acquire(ExportSlot slot);
  /// Only for an export that lasts one call.
  void release(ExportSlot slot);

  /// Closes the mappings that the owner has withdrawn.
  void sweep();

private:
  struct Mapping {
    char *base = nullptr;
    uint64_t serial = 0;
    unsigned users = 0;
  };

  void close(Mapping &mapping);

  Device &device_;
  const ExportTable &table_;
  /// By slot, and only as long as the slots in use need.
  std::vector<Mapping> mappings_;
};

} // namespace gpuccl
