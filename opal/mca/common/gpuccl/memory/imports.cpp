#include "memory/imports.hpp"

#include "device/faults.hpp"

namespace gpuccl {

const Mapping &Imports::acquire(ExportSlot slot) {
  if (const auto known = mappings_.find(slot); known != mappings_.end()) {
    return known->second;
  }
  fault_point(Fault::import_memory);
  ExportTable::Entry &entry = table_->entries.at(slot);
  ++entry.mappers;
  const std::shared_ptr<void> counted(nullptr,
                                      [table = table_, &entry](void *) { --entry.mappers; });
  const auto close = [device = device_, counted](char *base) {
    device->deferred_free.add(device_page_bytes,
                              [&device = *device, counted, base] { device.close_import(base); });
  };
  return mappings_.emplace(slot, Mapping(device_->import_memory(entry.handle), close))
      .first->second;
}

void Imports::take_withdrawn(std::vector<Mapping> &withdrawn) {
  for (auto next = mappings_.begin(); next != mappings_.end();) {
    if (table_->entries.at(next->first).offered) {
      ++next;
    } else {
      withdrawn.push_back(std::move(next->second));
      next = mappings_.erase(next);
    }
  }
}

} // namespace gpuccl
