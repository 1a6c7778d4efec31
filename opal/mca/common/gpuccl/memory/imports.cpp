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

void Imports::answer_invitations() {
  for (ExportSlot slot = 0; slot < std::atomic_ref(table_->used[0]); ++slot) {
    ExportTable::Entry &entry = table_->entries.at(slot);
    if (!entry.offered || !entry.invites) {
      continue;
    }
    ++entry.mappers; // From here on, the owner gives the entry to no other allocation.
    if (entry.offered && entry.invites && table_->answer_of(slot, this_process()) == nullptr) {
      uint64_t base = 0;
      try {
        base = reinterpret_cast<uint64_t>(acquire(slot).get());
      } catch (const DeviceError &) {
        base = 0; // The owner then goes on copying.
      }
      table_->answer(slot, this_process(), base);
    }
    --entry.mappers;
  }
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
