// The allocations that this process lets its peers map. A peer's mapping keeps freed memory alive,
// so the owner limits what may stay mapped, and withdraws what the program has freed.
//
// No address is exported while a peer still maps an earlier allocation there. CUDA would refuse the
// new mapping, and HIP would hand back the old one.
#pragma once

#include "device/allocation.hpp"
#include "device/shared_file.hpp"

#include <atomic>
#include <chrono>
#include <optional>
#include <span>
#include <unordered_map>

namespace gpuccl {

using ExportSlot = uint16_t;

/// The owner's list, in memory that its peers share.
struct ExportTable {
  static constexpr unsigned slots = 8192;
  /// The program's memory is in the first ones, which a vote can name.
  static constexpr unsigned program_slots = 2048;

  struct Entry {
    std::atomic<bool> offered;
    /// Peers count their mappings here. The entry stays as it is until the last is closed.
    std::atomic<uint32_t> mappers;
    /// The device pages that a mapping keeps alive, by their numbers in the owner's addresses.
    uintptr_t first_page;
    uintptr_t end_page;
    /// Whether they count against the budget.
    bool kept;
    /// The owner asks its peers to map it now, and to answer with the address.
    std::atomic<bool> invites;
    std::atomic<uint32_t> answers;
    IpcHandle handle;
  };
  struct Answer {
    std::atomic<ProcessId> process;
    /// Zero if it cannot map the memory.
    uint64_t base;
  };
  static constexpr unsigned most_answers = 64;

  /// Null until that process has answered the entry's invitation.
  [[nodiscard]] const Answer *answer_of(ExportSlot slot, ProcessId process) const;
  void answer(ExportSlot slot, ProcessId process, uint64_t base);

  /// While it stays the same, so does every mapping.
  std::atomic<uint64_t> withdrawals;
  /// Entries beyond these, in the two parts of the table, have never been used.
  std::array<unsigned, 2> used;
  std::array<Entry, slots> entries;
  /// Their pages take no memory until there is an invitation.
  std::array<std::array<Answer, most_answers>, program_slots> answers;
};

class Exports {
public:
  enum class Term : uint8_t {
    /// The program may free it at any time. It stays mapped between calls, within the budget.
    kept,
    /// The program has promised that it lives until the last release().
    registered,
    /// gpuccl's own memory, likewise.
    own,
  };

  Exports(Device &device, ExportTable &table) : device_(device), table_(table) {}
  Exports(const Exports &) = delete;
  Exports &operator=(const Exports &) = delete;
  ~Exports();

  /// The processes on a GPU share the budget: 1/16 of its memory, and a quarter of what is free.
  void set_sharers(size_t processes) { sharers_ = processes; }

  /// Holds an export until release(). Empty if the memory is not plain, does not fit, or has the
  /// address of a mapping that is yet to be closed.
  std::optional<ExportSlot> acquire(const Location &location, Term term);
  /// The same, but only if it is exported already, on that term or a firmer one.
  std::optional<ExportSlot> acquire_again(const Location &location, Term least);
  void release(ExportSlot slot);
  /// Whole pages, at an address that can be exported.
  Allocation allocate(size_t bytes, MemoryKind kind);
  /// What that has passed over. Dropping it may wait for the GPU.
  std::vector<Allocation> take_unfit() { return std::exchange(unfit_, {}); }

  /// Counts a call on memory that is not exported, and says whether to export it now. Memory that
  /// comes again earns what a mapping would have saved, and a mapping is paid from those earnings
  /// and from 1% of the time that passes.
  /// `comes_again` vouches for memory that has not been seen before.
  bool repays(const Location &location, bool comes_again, double saved_us, double cost_us);

  /// Whether sweep() has use for the GPU's free memory, which takes 100 µs to ask.
  [[nodiscard]] bool watches_memory() const { return wants_room_ || kept_bytes_ > 0; }
  /// Withdraws what the program has freed, and what no longer fits.
  void sweep(std::optional<size_t> free_bytes);
  /// What peers' mappings of ordinary memory may be keeping alive.
  [[nodiscard]] size_t kept_bytes() const { return kept_bytes_; }
  /// Whether peers still map anything on those pages that has been freed or withdrawn, unless that
  /// memory is exported itself.
  bool is_blocked(const Location &location);

private:
  struct Record {
    Location location;
    ExportSlot slot;
    Term term;
    unsigned users;
  };
  using Clock = std::chrono::steady_clock;
  using Records = std::unordered_map<uint64_t, Record>;

  [[nodiscard]] std::array<std::span<ExportTable::Entry>, 2> used_entries() const;
  [[nodiscard]] bool is_stale(const Location &location) const;
  [[nodiscard]] size_t budget() const;
  [[nodiscard]] size_t count_kept_bytes(bool with_stale, const Location &another = {}) const;
  [[nodiscard]] std::optional<ExportSlot> take_slot(Term term);
  void withdraw_freed();
  Records::iterator withdraw(Records::iterator record);

  /// Enough for a program's main buffers to be mapped at their second call.
  static constexpr double most_credit_us = 10000;

  Device &device_;
  ExportTable &table_;
  /// By allocation.
  Records records_;
  std::unordered_map<ExportSlot, uint64_t> allocation_of_slot_;
  std::vector<Allocation> unfit_;
  /// Recent allocations that came in a call. Their ids are serial numbers.
  std::array<uint64_t, 1024> seen_{};
  double credit_us_ = most_credit_us;
  Clock::time_point last_earning_ = Clock::now();
  size_t sharers_ = 1;
  /// As last seen.
  size_t free_bytes_ = SIZE_MAX;
  size_t kept_bytes_ = 0;
  bool wants_room_ = false;
};

} // namespace gpuccl
