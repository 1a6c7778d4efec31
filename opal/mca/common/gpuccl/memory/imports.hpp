// This process's mappings of one peer's allocations.
#pragma once

#include "memory/exports.hpp"

namespace gpuccl {

/// An allocation's base. It is closed when the last owner drops it, which may wait for the GPU.
using Mapping = std::shared_ptr<char>;

class Imports {
public:
  Imports(std::shared_ptr<Device> device, std::shared_ptr<ExportTable> table)
      : device_(std::move(device)), table_(std::move(table)) {}

  /// The owner must be holding the export. The mapping stays at least until that is withdrawn.
  const Mapping &acquire(ExportSlot slot);
  /// Maps what the owner has invited its peers to, and tells it where.
  void answer_invitations();
  /// Hands over those that the owner has withdrawn.
  void take_withdrawn(std::vector<Mapping> &withdrawn);

private:
  std::shared_ptr<Device> device_;
  std::shared_ptr<ExportTable> table_;
  std::unordered_map<ExportSlot, Mapping> mappings_;
};

} // namespace gpuccl
