// The allocations that this process lets its peers map. A peer's mapping keeps freed memory alive,
// so the owner limits what may stay mapped, and withdraws what the program has freed.
#pragma once

#include "device/device.hpp"

#include <atomic>
#include <optional>
#include <unordered_map>

namespace gpuccl {

/// The owner's list, in memory that its peers read.
struct ExportTable {
  static constexpr unsigned slots = 256;

  struct Entry {
    /// Zero for an empty slot, and never the same twice. A mapping of another serial is stale.
    std::atomic<uint64_t> serial;
    /// Peers must close their mappings before the call ends.
    bool for_one_call;
    /// What a mapping keeps alive.
    size_t bytes;
    IpcHandle handle;
  };
  std::array<Entry, slots> entries;
  /// While it stays the same, so does every mapping.
  std::atomic<uint64_t> withdrawals;
};

using ExportSlot = uint16_t;

class Exports {
public:
  enum class Term : uint8_t {
    /// Stays mapped between calls if the budget allows, and is not exported otherwise.
    kept,
    /// Stays mapped if the budget allows, and is mapped for one call otherwise.
    kept_or_one_call,
    one_call,
    /// gpuccl's own memory, which is outside the budget.
    own,
    /// Of gpuccl_alloc_mem, which is outside it too.
    region,
  };

  Exports(Device &device, ExportTable &table) : device_(device), table_(table) {}
  Exports(const Exports &) = delete;
  Exports &operator=(const Exports &) = delete;
  ~Exports();

  /// The processes on a GPU share a budget of 1/16 of its memory.
  void set_sharers(size_t processes) { sharers_ = processes; }

  /// Holds an export until release(). Empty if the memory is not plain, or does not fit.
  std::optional<ExportSlot> acquire(const Location &location, Term term);
  /// The same, without a search, if that slot still has that allocation.
  bool acquire_again(ExportSlot slot, const Location &location);
  void release(ExportSlot slot);

  /// Withdraws what the program has freed, and makes the rest older.
  void sweep();
  [[nodiscard]] size_t kept_bytes() const { return kept_bytes_; }

private:
  struct Record {
    Location location;
    /// It counts against the budget.
    bool kept = false;
    unsigned users = 0;
    bool ends_with_last_user = false;
    /// Sweeps since its last use.
    unsigned age = 0;
  };

  [[nodiscard]] size_t budget() const;
  [[nodiscard]] std::optional<ExportSlot> oldest_idle(unsigned min_age) const;
  [[nodiscard]] std::optional<ExportSlot> empty_slot() const;
  /// What keeping it would add.
  [[nodiscard]] size_t charge_for(const Location &location) const;
  bool make_room(const Location &location);
  void withdraw_freed();
  void withdraw(ExportSlot slot);

  Device &device_;
  ExportTable &table_;
  std::array<Record, ExportTable::slots> records_;
  std::unordered_map<uint64_t, ExportSlot> slot_of_allocation_;
  /// Kept allocations of less than a page, by the page that they begin in.
  std::unordered_map<uintptr_t, unsigned> small_in_page_;
  size_t sharers_ = 1;
  size_t kept_bytes_ = 0;
};

} // namespace gpuccl
