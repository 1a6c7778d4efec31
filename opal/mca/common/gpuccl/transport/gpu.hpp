// All that this process holds on its GPU: kernels, exports, mappings of peers, and the slab.
// Thread-safe.
#pragma once

#include "device/allocation.hpp"
#include "device/faults.hpp"
#include "memory/imports.hpp"
#include "memory/pool.hpp"
#include "transport/peer.hpp"
#include "transport/stream_marks.hpp"

#include <list>
#include <mutex>
#include <unordered_set>

namespace gpuccl {

class Gpu {
public:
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

  [[nodiscard]] const std::shared_ptr<StreamMarks> &marks() const { return marks_; }

  /// Calls `use` with the exports, under the lock.
  template <class Use> auto with_exports(Use use) {
    const std::lock_guard lock(mutex_);
    const Announcement announcement{*this};
    return use(exports_);
  }
  std::optional<ExportSlot> acquire_export(const Location &location, Exports::Term term) {
    return with_exports([&](Exports &exports) { return exports.acquire(location, term); });
  }

  /// Gives peers a moment to close their mappings of what has been freed or withdrawn there.
  void await_unmapping(const Location &location);
  /// Has the peers' sweepers map that export of the program's memory, and gives them a moment.
  void invite_peers(ExportSlot slot);
  Mapping acquire_import(const Peer &peer, ExportSlot slot);
  /// Withdraws what the program has freed, and closes what peers have withdrawn. This and the next
  /// may wait for the GPU, but hold no lock meanwhile.
  void sweep();
  /// For a peer that has ended.
  void forget(const Peer &peer);
  void note_sharer(const Peer &peer);
  /// Has that peer close its mappings as soon as they are withdrawn.
  void note_importer(const Peer &peer);

  Slab &slab() { return slab_; }
  /// Where peers find that block's segment. It is exported at first need, and for good.
  ExportSlot export_segment(const Slab::Block &block);

  /// Where kernels reach that host window of the peer's.
  char *pinned_window(const Peer &peer, unsigned index);

  /// For host copies of device buffers.
  Pool &pinned_pool() { return pinned_pool_; }
  /// Likewise for messages, which come in thousands and in all sizes. Null once 256 MiB are in use.
  Slab::Handle take_pinned(size_t bytes) {
    return pinned_slab_.take_within(bytes, size_t{256} << 20);
  }
  /// For the slots that data passes through, pinned or for the copy engine. These never free any.
  Pool &slot_pool(bool on_device) { return on_device ? device_slots_ : pinned_slots_; }

  /// A copy on the device of a table that never changes. Recent ones are kept.
  std::shared_ptr<const PoolBlock> table(uint64_t id, const void *data, size_t bytes);

  /// Throws if they did not load. They are loaded with the Gpu, as that waits for running ones.
  void require_kernels() const;
  /// Returns a ticket for Peer::finished().
  uint64_t launch(Queue queue, Reduction reduction, const Batch &batch, bool writes_locally) {
    const std::lock_guard lock(mutex_);
    const Completion completion = next_completion(queue, writes_locally);
    device_->launch(reduction, batch, completion);
    return completion.ticket;
  }
  /// `stalled` is as in a Completion.
  uint64_t launch(Queue queue, const stream::Program &program, uint64_t *stalled) {
    const std::lock_guard lock(mutex_);
    Completion completion = next_completion(queue, false);
    completion.stalled = stalled;
    device_->launch(program, completion);
    return completion.ticket;
  }
  [[nodiscard]] const Peer &self() const { return self_; }
  [[nodiscard]] uint64_t last_ticket() const { return last_ticket_; }

  /// From worst to best. Writes arrive in all but the first, though a distant GPU is not given any.
  enum class Reach : uint8_t { none, distant, over_pcie, linked };
  /// What probes have found of that generation of the peer's GPU.
  std::optional<Reach> reaches(const Peer &peer, uint16_t generation);
  void set_reaches(const Peer &peer, uint16_t generation, Reach reach);

  /// Whether freeing exported memory gives it back.
  [[nodiscard]] bool releases_exports() const { return releases_exports_; }

private:
  struct Link {
    std::shared_ptr<const Peer> peer;
    Imports imports;
    std::array<char *, Peer::windows> windows{};
    uint16_t probed_generation = 0;
    Reach reached = Reach::none;
  };

  /// At its end, wakes the peers' sweepers if any export has been withdrawn meanwhile.
  struct Announcement {
    Gpu &gpu;
    uint64_t withdrawals = gpu.self_.page().exports.withdrawals;
    ~Announcement();
  };

  Link &link(const Peer &peer);
  Completion next_completion(Queue queue, bool writes_locally) {
    fault_point(Fault::launch);
    const auto index = static_cast<unsigned>(queue);
    const uint64_t ticket = ++launches_ * queues + index;
    last_ticket_.store(ticket, std::memory_order_relaxed);
    return {tickets_ + index, ticket, writes_locally};
  }

  std::shared_ptr<Device> device_;
  std::shared_ptr<StreamMarks> marks_ = std::make_shared<StreamMarks>(device_->place(), device_);
  Pool pinned_pool_{device_};
  Pool pinned_slots_{device_, MemoryKind::pinned, SIZE_MAX};
  Pool device_slots_{device_, MemoryKind::coherent, SIZE_MAX};
  static constexpr size_t most_table_bytes = size_t{4} << 20;
  Pool table_pool_{device_, MemoryKind::plain, most_table_bytes};
  Peer &self_;
  uint16_t generation_;
  std::mutex mutex_;
  Slab slab_;
  Slab pinned_slab_{[this](size_t bytes) {
                      fault_point(Fault::pin);
                      return Allocation(*device_, bytes, MemoryKind::pinned);
                    },
                    self_.page().loans};
  std::unordered_map<const Allocation *, ExportSlot> segment_slots_;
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
  std::atomic<uint64_t> last_ticket_ = 0;
  std::unordered_map<const Peer *, Link> links_;
  std::unordered_set<const Peer *> sharers_{&self_};

  std::optional<DeviceError> load_failure_;
  bool releases_exports_;
};

/// Not set yet. It is in the default stream of `gpu`, or if that is null, of that place's GPU.
inline StreamPosition position_on(const Gpu *gpu, const Location &place) {
  return StreamPosition(gpu != nullptr ? gpu->marks()
                                       : std::make_shared<StreamMarks>(place, nullptr));
}

} // namespace gpuccl
