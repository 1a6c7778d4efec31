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

class Gpu {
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
    return use(exports_);
  }
  std::optional<ExportSlot> acquire_export(const Location &location, Exports::Term term) {
    return with_exports([&](Exports &exports) { return exports.acquire(location, term); });
  }
  char *acquire_import(const Peer &peer, ExportSlot slot);
  char *try_acquire_import(const Peer &peer, ExportSlot slot);
  const Imports &imports_of(const Peer &peer);
  void release_import(const Peer &peer, ExportSlot slot);
  /// Closes what peers have withdrawn, and withdraws what the program has freed.
  void sweep();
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

  /// For messages between nodes. They need the network's lock.
  Pool &pinned_pool() { return pinned_pool_; }
  Pool &device_pool() { return device_pool_; }

  /// A copy on the device of a table that never changes. Recent ones are kept.
  std::shared_ptr<const PoolBlock> table(uint64_t id, const void *data, size_t bytes);

  void prepare(Reduction reduction);
  void prepare_executor(Protocol protocol);
  /// Does now what calls do at first need and what would wait for the kernels on streams.
  void prepare_for_streams();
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
  /// Whether freeing exported memory gives it back. Probes at the first call.
  bool releases_exports();
  [[nodiscard]] bool release_probed() const { return release_probed_; }

private:
  struct Link {
    Link(Device &device, const Peer &peer) : imports(device, peer.page().exports) {}

    Imports imports;
    char *window = nullptr;
    uint16_t probed_generation = 0;
    bool reached = false;
  };

  Link &link(const Peer &peer);

  std::shared_ptr<Device> device_;
  Pool pinned_pool_{device_};
  Pool device_pool_{device_, MemoryKind::coherent, size_t{32} << 20};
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
  std::atomic<bool> release_probed_ = false;
  bool releases_exports_ = false;
};

} // namespace gpuccl
