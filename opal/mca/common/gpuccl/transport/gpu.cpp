#include "transport/gpu.hpp"

#include <algorithm>
#include <thread>
#include <vector>

namespace gpuccl {
namespace {

/// Others may allocate and free at the same moment, so only exact amounts are evidence. Processes
/// take different sizes, since those on one GPU may all be doing this.
bool leaks_exports(Device &device) {
  constexpr int most_tries = 24;
  constexpr int sure_after = 8;
  const auto bytes = static_cast<int64_t>((2 + this_process() % 7) * device_page_bytes);
  int unchanged = 0;
  for (int tries = 0; tries < most_tries && unchanged < sure_after; ++tries) {
    int64_t before = 0;
    {
      const Allocation probe(device, bytes);
      device.export_memory(probe.get());
      before = device.free_bytes();
    }
    const int64_t gained = device.free_bytes() - before;
    if (gained == bytes) {
      return false;
    }
    unchanged += gained == 0 ? 1 : 0;
  }
  return unchanged == sure_after;
}

bool probe_release(Device &device) {
  try {
    return !fault_strikes(Fault::release) && !(device.may_leak_exports() && leaks_exports(device));
  } catch (const DeviceError &) {
    return true; // Whatever next tries to export steps down, and says why.
  }
}

/// They take a millisecond, unless their processes have kernels that may be waiting.
template <class Done> void await_sweepers(Done done) {
  using namespace std::chrono_literals;
  const auto end = std::chrono::steady_clock::now() + 50ms;
  while (!done() && std::chrono::steady_clock::now() < end) {
    std::this_thread::sleep_for(100us);
  }
}

} // namespace

Gpu::Gpu(std::unique_ptr<Device> device, Peer &self, uint16_t generation,
         std::atomic<uint64_t> &launches)
    : device_(std::move(device)), self_(self), generation_(generation),
      slab_(
          [this](size_t bytes) {
            fault_point(Fault::allocate);
            return with_exports(
                [&](Exports &exports) { return exports.allocate(bytes, MemoryKind::coherent); });
          },
          self.page().loans),
      exports_(*device_, self.page().exports),
      tickets_(reinterpret_cast<Tickets *>(device_->pin(
          reinterpret_cast<char *>(self.page().tickets.data()), sizeof(Peer::Page::tickets)))),
      launches_(launches), releases_exports_(probe_release(*device_)) {
  try {
    device_->load_kernels();
  } catch (const DeviceError &error) {
    load_failure_ = error;
  }
}

Gpu::~Gpu() {

  device_->unpin(reinterpret_cast<char *>(self_.page().tickets.data()));
  for (const auto &[peer, link] : links_) {
    for (unsigned index = 0; index < Peer::windows; ++index) {
      if (link.windows.at(index) != nullptr) {
        device_->unpin(peer->window(index));
      }
    }
  }
}

Gpu::Announcement::~Announcement() {
  if (gpu.self_.page().exports.withdrawals != withdrawals) {
    for (const auto &[peer, link] : gpu.links_) {
      sem_post(&peer->page().doorbell);
    }
  }
}

Gpu::Link &Gpu::link(const Peer &peer) {
  if (const auto known = links_.find(&peer); known != links_.end()) {
    return known->second;
  }
  const std::shared_ptr<const Peer> kept = peer.shared_from_this();
  return links_.emplace(&peer, Link{kept, {device_, {kept, &peer.page().exports}}}).first->second;
}

void Gpu::await_unmapping(const Location &location) {
  await_sweepers([&] {
    return !with_exports([&](Exports &exports) { return exports.is_blocked(location); });
  });
}

void Gpu::invite_peers(ExportSlot slot) {
  ExportTable::Entry &entry = self_.page().exports.entries.at(slot);
  entry.invites = true;
  std::unique_lock lock(mutex_);
  const size_t peers = links_.size() - links_.count(&self_);
  for (const auto &[peer, link] : links_) {
    sem_post(&peer->page().doorbell);
  }
  lock.unlock();
  await_sweepers([&] { return entry.answers >= peers; });
}

Mapping Gpu::acquire_import(const Peer &peer, ExportSlot slot) {
  const std::lock_guard lock(mutex_);
  return link(peer).imports.acquire(slot);
}

void Gpu::sweep() {
  const bool asks = with_exports([](Exports &exports) { return exports.watches_memory(); });
  const auto free_bytes = asks ? std::optional<size_t>(device_->free_bytes()) : std::nullopt;
  std::vector<Mapping> withdrawn;
  const std::vector<Allocation> unfit = with_exports([&](Exports &exports) {
    exports.sweep(free_bytes);
    for (auto &[peer, link] : links_) {
      link.imports.take_withdrawn(withdrawn);
      if (peer != &self_) {
        link.imports.answer_invitations();
      }
    }
    return exports.take_unfit();
  });
}

void Gpu::forget(const Peer &peer) {
  std::unique_lock lock(mutex_);
  const auto link = links_.extract(&peer);
  sharers_.erase(&peer);
  exports_.set_sharers(sharers_.size());
  lock.unlock();
  for (unsigned index = 0; link && index < Peer::windows; ++index) {
    if (link.mapped().windows.at(index) != nullptr) {
      device_->deferred_free.add(Peer::window_bytes,
                                 [&device = *device_, kept = link.mapped().peer, index] {
                                   device.unpin(kept->window(index));
                                 });
    }
  }
}

void Gpu::note_sharer(const Peer &peer) {
  const std::lock_guard lock(mutex_);
  sharers_.insert(&peer);
  exports_.set_sharers(sharers_.size());
}

void Gpu::note_importer(const Peer &peer) {
  const std::lock_guard lock(mutex_);
  link(peer);
}

ExportSlot Gpu::export_segment(const Slab::Block &block) {
  const std::lock_guard lock(mutex_);
  if (const auto known = segment_slots_.find(block.segment.get()); known != segment_slots_.end()) {
    return known->second;
  }
  const Announcement announcement{*this};
  const auto slot = exports_.acquire(block.segment->location(), Exports::Term::own);
  if (!slot) {
    throw DeviceError("this GPU's memory cannot be exported");
  }
  return segment_slots_[block.segment.get()] = *slot;
}

char *Gpu::pinned_window(const Peer &peer, unsigned index) {
  const std::lock_guard lock(mutex_);
  char *&window = link(peer).windows.at(index);
  if (window == nullptr) {
    fault_point(Fault::pin);
    window = device_->pin(peer.window(index), Peer::window_bytes);
  }
  return window;
}

std::shared_ptr<const PoolBlock> Gpu::table(uint64_t id, const void *data, size_t bytes) {
  constexpr size_t least_charge = most_table_bytes / 256;
  const std::lock_guard lock(mutex_);
  if (const auto known = std::ranges::find(tables_, id, &Table::id); known != tables_.end()) {
    tables_.splice(tables_.begin(), tables_, known);
    return known->memory;
  }
  std::shared_ptr<const PoolBlock> memory = table_pool_.take_kept(bytes);
  if (memory == nullptr) { // Only a pool's memory can be freed without waiting for the GPU.
    memory = std::make_shared<PoolBlock>(device_, MemoryKind::pool, bytes);
  }
  device_->copy_engine().copy_and_wait({static_cast<const char *>(data), memory->data(), bytes});
  if (bytes <= most_table_bytes) {
    tables_.push_front({id, std::max(memory->bytes(), least_charge), memory});
    size_t total = 0;
    tables_.remove_if(
        [&](const Table &table) { return (total += table.bytes) > most_table_bytes; });
  }
  return memory;
}

void Gpu::require_kernels() const {
  fault_point(Fault::load);
  if (load_failure_) {
    throw DeviceError(*load_failure_);
  }
}

std::optional<Gpu::Reach> Gpu::reaches(const Peer &peer, uint16_t generation) {
  const std::lock_guard lock(mutex_);
  const Link &known = link(peer);
  return known.probed_generation == generation ? std::optional(known.reached) : std::nullopt;
}

void Gpu::set_reaches(const Peer &peer, uint16_t generation, Reach reach) {
  const std::lock_guard lock(mutex_);
  link(peer).probed_generation = generation;
  link(peer).reached = reach;
}

} // namespace gpuccl
