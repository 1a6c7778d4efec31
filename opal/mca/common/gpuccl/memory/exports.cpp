#include "memory/exports.hpp"

#include "device/faults.hpp"

#include <algorithm>
#include <vector>

namespace gpuccl {
namespace {

using Entry = ExportTable::Entry;

/// Each is looked at in every sweep.
constexpr size_t most_kept_exports = 512;

std::pair<uintptr_t, uintptr_t> pages_of(const Location &location) {
  const auto base = reinterpret_cast<uintptr_t>(location.base);
  return {base / device_page_bytes, divide_up(base + location.bytes, device_page_bytes)};
}

} // namespace

const ExportTable::Answer *ExportTable::answer_of(ExportSlot slot, ProcessId process) const {
  const std::span given =
      std::span(answers.at(slot)).first(std::min(entries.at(slot).answers.load(), most_answers));
  const auto found =
      std::ranges::find_if(given, [&](const Answer &one) { return one.process == process; });
  return found != given.end() ? &*found : nullptr;
}

void ExportTable::answer(ExportSlot slot, ProcessId process, uint64_t base) {
  if (const unsigned place = entries.at(slot).answers++; place < most_answers) {
    answers.at(slot).at(place).base = base;
    answers.at(slot).at(place).process = process;
  }
}

Exports::~Exports() {
  while (!records_.empty()) {
    withdraw(records_.begin());
  }
}

std::array<std::span<Entry>, 2> Exports::used_entries() const {
  const std::span all(table_.entries);
  return {all.first(table_.used[0]), all.subspan(ExportTable::program_slots, table_.used[1])};
}

size_t Exports::budget() const {
  return std::min(device_.facts().memory_bytes / 16, free_bytes_ / 4) / sharers_;
}

// Small allocations share pages.
size_t Exports::count_kept_bytes(bool with_stale, const Location &another) const {
  std::vector<std::pair<uintptr_t, uintptr_t>> ranges{pages_of(another)};
  const std::span programs = used_entries()[0];
  for (const Entry &entry : programs) {
    if (entry.kept && (entry.offered || (with_stale && entry.mappers > 0))) {
      ranges.emplace_back(entry.first_page, entry.end_page);
    }
  }
  std::ranges::sort(ranges);
  size_t pages = 0;
  uintptr_t counted = 0;
  for (const auto &[first, end] : ranges) {
    pages += end - std::min(end, std::max(first, counted));
    counted = std::max(counted, end);
  }
  return pages * device_page_bytes;
}

bool Exports::is_stale(const Location &location) const {
  const auto pages = pages_of(location);
  const auto overlaps = [&](const Entry &entry) {
    return !entry.offered && entry.mappers > 0 && entry.first_page < pages.second &&
           pages.first < entry.end_page;
  };
  return std::ranges::any_of(used_entries(),
                             [&](auto part) { return std::ranges::any_of(part, overlaps); });
}

bool Exports::is_blocked(const Location &location) {
  if (records_.contains(location.allocation)) {
    return false;
  }
  if (!is_stale(location)) {
    withdraw_freed();
  }
  return is_stale(location);
}

bool Exports::repays(const Location &location, bool comes_again, double saved_us, double cost_us) {
  uint64_t &seen = seen_.at(location.allocation % seen_.size());
  if (std::exchange(seen, location.allocation) != location.allocation && !comes_again) {
    return false;
  }
  if (kept_bytes_ + location.bytes > budget()) {
    wants_room_ |= location.bytes <= device_.facts().memory_bytes / 16;
    return false;
  }
  const Clock::time_point now = Clock::now();
  const std::chrono::duration<double, std::micro> since = now - std::exchange(last_earning_, now);
  credit_us_ = std::min(credit_us_ + saved_us + since.count() / 100, most_credit_us);
  const bool affords = credit_us_ >= cost_us && !is_blocked(location);
  credit_us_ -= affords ? cost_us : 0;
  return affords;
}

std::optional<ExportSlot> Exports::acquire_again(const Location &location, Term least) {
  const auto known = records_.find(location.allocation);
  if (known == records_.end() || known->second.term < least) {
    return {};
  }
  ++known->second.users;
  return known->second.slot;
}

std::optional<ExportSlot> Exports::acquire(const Location &location, Term term) {
  if (const auto slot = acquire_again(location, Term::kept)) {
    Term &held = records_.at(location.allocation).term;
    held = std::max(held, term);
    table_.entries.at(*slot).kept = held == Term::kept;
    return slot;
  }
  if (!device_.exportable(location)) {
    return {};
  }
  withdraw_freed();
  if (term == Term::kept) {
    free_bytes_ = device_.free_bytes();
    // While there is a graph, no mapping can be closed.
    if (count_kept_bytes(true, location) > budget() || *device_.deferred_free.graphs > 0) {
      return {};
    }
  }
  const std::optional<ExportSlot> slot = is_stale(location) ? std::nullopt : take_slot(term);
  if (slot) {
    fault_point(Fault::export_memory);
    Entry &entry = table_.entries.at(*slot);
    entry.handle = device_.export_memory(location.base);
    std::tie(entry.first_page, entry.end_page) = pages_of(location);
    entry.kept = term == Term::kept;
    entry.invites = false;
    for (unsigned old = std::min(entry.answers.exchange(0), ExportTable::most_answers); old > 0;) {
      table_.answers.at(*slot).at(--old).process = 0;
    }
    entry.offered = true;
    records_.emplace(location.allocation, Record{location, *slot, term, 1});
    allocation_of_slot_[*slot] = location.allocation;
    kept_bytes_ = count_kept_bytes(true);
  }
  return slot;
}

std::optional<ExportSlot> Exports::take_slot(Term term) {
  const bool own = term == Term::own;
  const std::span part = used_entries().at(own ? 1 : 0);
  const auto is_empty = [](const Entry &entry) { return !entry.offered && entry.mappers == 0; };
  const size_t index = std::ranges::find_if(part, is_empty) - part.begin();
  const size_t first = own ? ExportTable::program_slots : 0;
  const size_t end = own                  ? ExportTable::slots
                     : term == Term::kept ? most_kept_exports
                                          : ExportTable::program_slots;
  if (first + index >= end) {
    return {};
  }
  std::atomic_ref(table_.used.at(own ? 1 : 0)) = std::max(part.size(), index + 1);
  return first + index;
}

void Exports::release(ExportSlot slot) {
  const auto record = records_.find(allocation_of_slot_.at(slot));
  if (--record->second.users == 0 && record->second.term != Term::kept) {
    withdraw(record);
  }
}

Allocation Exports::allocate(size_t bytes, MemoryKind kind) {
  withdraw_freed();
  // Runtimes carve smaller allocations from one page, which peers would map with its neighbours.
  const size_t whole = round_up(std::max<size_t>(bytes, 1), device_page_bytes);
  Allocation memory(device_, whole, kind);
  while (is_stale(memory.location())) {
    unfit_.push_back(std::exchange(memory, Allocation(device_, whole, kind)));
  }
  return memory;
}

void Exports::sweep(std::optional<size_t> free_bytes) {
  withdraw_freed();
  if (free_bytes) {
    free_bytes_ = *free_bytes;
    wants_room_ = false;
  }
  for (auto next = records_.begin();
       next != records_.end() && count_kept_bytes(false) > budget();) {
    next = next->second.users == 0 ? withdraw(next) : std::next(next);
  }
  kept_bytes_ = count_kept_bytes(true);
}

void Exports::withdraw_freed() {
  for (auto next = records_.begin(); next != records_.end();) {
    const Record &record = next->second;
    const bool freed =
        record.users == 0 &&
        !device_.runtime().locate(record.location.base).same_allocation(record.location);
    next = freed ? withdraw(next) : std::next(next);
  }
}

Exports::Records::iterator Exports::withdraw(Records::iterator record) {
  table_.entries.at(record->second.slot).offered = false;
  ++table_.withdrawals;
  allocation_of_slot_.erase(record->second.slot);
  return records_.erase(record);
}

} // namespace gpuccl
