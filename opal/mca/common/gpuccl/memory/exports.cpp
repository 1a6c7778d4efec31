#include "memory/exports.hpp"

#include "device/faults.hpp"

namespace gpuccl {
namespace {

/// Younger exports are not pushed out, or a working set just over the budget would remap all.
constexpr unsigned evictable_age = 2;

std::atomic<uint64_t> last_serial = 0;

bool is_small(const Location &location) { return location.bytes < device_page_bytes; }

uintptr_t page_of(const Location &location) {
  return reinterpret_cast<uintptr_t>(location.base) / device_page_bytes;
}

} // namespace

Exports::~Exports() {
  while (!slot_of_allocation_.empty()) {
    withdraw(slot_of_allocation_.begin()->second);
  }
}

size_t Exports::budget() const { return device_.facts().memory_bytes / 16 / sharers_; }

bool Exports::acquire_again(ExportSlot slot, const Location &location) {
  Record &record = records_[slot];
  const bool same = record.location.same_allocation(location);
  if (same) {
    ++record.users;
    record.age = 0;
  }
  return same;
}

std::optional<ExportSlot> Exports::acquire(const Location &location, Term term) {
  if (const auto known = slot_of_allocation_.find(location.allocation);
      known != slot_of_allocation_.end()) {
    acquire_again(known->second, location);
    return known->second;
  }
  if (!device_.exportable(location)) {
    return {};
  }
  withdraw_freed();
  const bool lasts = term == Term::own || term == Term::region;
  const bool fits = lasts || (term != Term::one_call && make_room(location));
  if (!fits && term == Term::kept) {
    return {};
  }
  // However many calls are pending, some slots stay for the arena and for probes.
  const bool for_program = term != Term::own && term != Term::one_call;
  auto slot = for_program && slot_of_allocation_.size() + 16 >= ExportTable::slots ? std::nullopt
                                                                                   : empty_slot();
  if (!slot) {
    slot = oldest_idle(0);
    if (!slot) {
      return {};
    }
    withdraw(*slot);
  }

  fault_point(Fault::export_memory);
  ExportTable::Entry &entry = table_.entries.at(*slot);
  entry.handle = device_.export_memory(location.base);
  entry.for_one_call = !fits;
  entry.bytes = round_up(location.bytes, device_page_bytes);
  entry.serial.store(++last_serial, std::memory_order_release);
  records_.at(*slot) = {location, fits && !lasts, 1, !fits || lasts};
  if (records_.at(*slot).kept) {
    kept_bytes_ += charge_for(location);
    if (is_small(location)) {
      ++small_in_page_[page_of(location)];
    }
  }
  slot_of_allocation_.emplace(location.allocation, *slot);
  return slot;
}

void Exports::release(ExportSlot slot) {
  Record &record = records_[slot];
  if (--record.users == 0 && record.ends_with_last_user) {
    withdraw(slot);
  }
}

void Exports::sweep() {
  withdraw_freed();
  for (const auto &[allocation, slot] : slot_of_allocation_) {
    ++records_[slot].age;
  }
  // The budget shrinks when more processes turn out to share the GPU.
  make_room({});
}

size_t Exports::charge_for(const Location &location) const {
  const bool paid = is_small(location) && small_in_page_.contains(page_of(location));
  return paid ? 0 : round_up(location.bytes, device_page_bytes);
}

bool Exports::make_room(const Location &location) {
  while (charge_for(location) <= budget() && kept_bytes_ + charge_for(location) > budget()) {
    const auto victim = oldest_idle(evictable_age);
    if (!victim) {
      return false;
    }
    withdraw(*victim);
  }
  return charge_for(location) <= budget();
}

std::optional<ExportSlot> Exports::oldest_idle(unsigned min_age) const {
  std::optional<ExportSlot> oldest;
  for (const auto &[allocation, slot] : slot_of_allocation_) {
    if (records_[slot].users == 0 && records_[slot].age >= min_age) {
      oldest = slot;
      min_age = records_[slot].age;
    }
  }
  return oldest;
}

std::optional<ExportSlot> Exports::empty_slot() const {
  for (ExportSlot slot = 0; slot < ExportTable::slots; ++slot) {
    if (!records_[slot].location.on_device()) {
      return slot;
    }
  }
  return {};
}

void Exports::withdraw_freed() {
  for (auto next = slot_of_allocation_.begin(); next != slot_of_allocation_.end();) {
    const ExportSlot slot = next++->second;
    const Record &record = records_[slot];
    if (record.users == 0 &&
        device_.runtime().locate(record.location.base).allocation != record.location.allocation) {
      withdraw(slot);
    }
  }
}

void Exports::withdraw(ExportSlot slot) {
  table_.entries[slot].serial.store(0, std::memory_order_release);
  ++table_.withdrawals;
  slot_of_allocation_.erase(records_[slot].location.allocation);
  if (const Location &location = records_[slot].location; records_[slot].kept) {
    if (is_small(location) && --small_in_page_[page_of(location)] == 0) {
      small_in_page_.erase(page_of(location));
    }
    kept_bytes_ -= charge_for(location);
  }
  records_[slot] = {};
}

} // namespace gpuccl
