// All that this process holds on its GPU: kernels, exports, mappings of peers, and the arena.
// Thread-safe.
#pragma once

#include "device/allocation.hpp"
#include "device/faults.hpp"
#include "memory/imports.hpp"
#include "memory/pool.hpp"
#include "transport/peer.hpp"

#include <list>
#include <mutex>
#include <unordered_set>

namespace gpuccl {

class Gpu : public std::enable_shared_from_this<Gpu> {
public:
  /// Follows the ArenaControl.
  static constexpr size_t arena_data_bytes = size_t{48} << 20;
  /// With the executor's Mailroom and lines, which follow the data.
  static constexpr size_t arena_bytes = size_t{56} << 20;

  /// `launches` outlives a reset, so that tickets go on growing.
  Gpu(std::unique_ptr<Device> device, Peer &self, uint16_t generation,
      std::atomic<uint64_t> &launches);
  Gpu(const Gpu &) = delete;
  Gpu &operator=(const Gpu &) = delete;
  ~Gpu();

  [[nodiscard]] Device &device() const { return *device_; }
  [[nodiscard]] const std::shared_ptr<Device> &shared_device() const { return device_; }
  /// Changes when the program resets the device. Never zero.
  [[nodiscard]] uint16_t generation() const { return generation_; }

  /// Calls `use` with the exports, under the lock.
  template <class Use> auto with_exports(Use use) {
    const std::lock_guard lock(mutex_);
    const Announcement announcement{*this};
    return use(exports_);
  }
  std::optional<ExportSlot> acquire_export(const Location &location, Exports::Term term) {
    return with_exports([&](Exports &exports) { return exports.acquire(location, term); });
  }
  /// gpuccl's own memory, which peers may map until the result is dropped.
  struct Shared {
    Allocation memory;
    ExportSlot slot;
  };
  std::shared_ptr<const Shared> allocate_shared(size_t bytes, MemoryKind kind);
  /// Gives peers a moment to close their mappings of what has been freed or withdrawn there.
  void await_unmapping(const Location &location);
  Mapping acquire_import(const Peer &peer, ExportSlot slot);
  /// Withdraws what the program has freed, and closes what peers have withdrawn. This and the next
  /// may wait for the GPU, but hold no lock meanwhile.
  void sweep();
  /// For a peer that has ended.
  void forget(const Peer &peer);
  void note_sharer(const Peer &peer);

  /// Allocated and exported at first use. Needs the lease.
  char *arena();
  /// The same, for when no peer needs to map it.
  char *unexported_arena();
  /// For the arena and the window: the era of the generations in its Mailroom and lines, if they
  /// have ever been cleared. Needs the lease.
  std::array<std::optional<uint64_t>, 2> &mailroom_eras() { return mailroom_eras_; }
  /// Above every generation in the arena. Needs the lease.
  uint64_t &arena_epoch() { return arena_epoch_; }
  /// Where kernels reach the peer's host window.
  char *pinned_window(const Peer &peer);

  /// For host copies of device buffers.
  Pool &pinned_pool() { return pinned_pool_; }
  /// For the slots that data passes through, pinned or on the device. These never free any.
  Pool &slot_pool(bool on_device) { return on_device ? device_slots_ : pinned_slots_; }

  /// A copy on the device of a table that never changes. Recent ones are kept.
  std::shared_ptr<const PoolBlock> table(uint64_t id, const void *data, size_t bytes);

  /// Throws if they did not load. They are loaded with the Gpu, as that waits for running ones.
  void require_kernels() const;
  /// Returns a ticket for Peer::finished().
  template <class Work>
  uint64_t launch(Queue queue, Reduction reduction, const Work &work, bool writes_locally = false) {
    const std::lock_guard lock(mutex_);
    fault_point(Fault::launch);
    const auto index = static_cast<unsigned>(queue);
    const uint64_t ticket = ++launches_ * queues + index;
    device_->launch(reduction, work, {tickets_ + index, ticket, writes_locally});
    return ticket;
  }
  [[nodiscard]] const Peer &self() const { return self_; }

  /// What probes have found: whether that generation of the peer's GPU takes this one's writes.
  std::optional<bool> reaches(const Peer &peer, uint16_t generation);
  void set_reaches(const Peer &peer, uint16_t generation, bool reaches);
  /// Where peers write in a probe: a word for each, apart from those of other probes.
  struct ProbeTarget {
    std::shared_ptr<const Shared> page;
    uint32_t offset;
  };
  ProbeTarget take_probe_target(size_t bytes);
  /// Whether freeing exported memory gives it back.
  [[nodiscard]] bool releases_exports() const { return releases_exports_; }

private:
  struct Link {
    std::shared_ptr<const Peer> peer;
    Imports imports;
    char *window = nullptr;
    uint16_t probed_generation = 0;
    bool reached = false;
  };

  /// At its end, wakes the peers' sweepers if any export has been withdrawn meanwhile.
  struct Announcement {
    Gpu &gpu;
    uint64_t withdrawals = gpu.self_.page().exports.withdrawals;
    ~Announcement();
  };

  Link &link(const Peer &peer);

  std::shared_ptr<Device> device_;
  Pool pinned_pool_{device_};
  Pool pinned_slots_{device_, MemoryKind::pinned, SIZE_MAX};
  Pool device_slots_{device_, MemoryKind::coherent, SIZE_MAX};
  static constexpr size_t most_table_bytes = size_t{4} << 20;
  Pool table_pool_{device_, MemoryKind::plain, most_table_bytes};
  Peer &self_;
  uint16_t generation_;
  std::mutex mutex_;
  std::optional<Allocation> arena_;
  uint64_t arena_epoch_ = first_generation;
  std::array<std::optional<uint64_t>, 2> mailroom_eras_;
  struct Table {
    uint64_t id;
    size_t bytes;
    std::shared_ptr<const PoolBlock> memory;
  };
  /// The newest is first.
  std::list<Table> tables_;
  Exports exports_;
  Tickets *tickets_;
  std::atomic<uint64_t> &launches_;
  std::unordered_map<const Peer *, Link> links_;
  std::unordered_set<const Peer *> sharers_{&self_};
  std::mutex probe_mutex_;
  std::shared_ptr<const Shared> probe_page_;
  uint32_t probe_offset_ = 0;
  std::optional<DeviceError> load_failure_;
  bool releases_exports_;
};

} // namespace gpuccl
