#include "transport/gpu.hpp"

#include "kernels/reductions.hpp"

#include <algorithm>
#include <vector>

namespace gpuccl {
namespace {

/// Other programs may allocate at the same moment, so one success is enough, and a try in which
/// free memory shrank says nothing.
bool probe_release(Device &device, int most_failures = 3) {
  constexpr int64_t bytes = 4 << 20;
  for (int attempt = 0, failures = 0; attempt < 4 * most_failures && failures < most_failures;
       ++attempt) {
    int64_t before = 0;
    {
      const Allocation probe(device, bytes);
      fault_point(Fault::export_memory);
      device.export_memory(probe.get());
      before = device.free_bytes();
    }
    const int64_t gained = device.free_bytes() - before;
    if (gained >= bytes / 2 && !fault_strikes(Fault::release)) {
      return true;
    }
    failures += gained >= 0 ? 1 : 0;
  }
  return false;
}

} // namespace

Gpu::Gpu(std::unique_ptr<Device> device, Peer &self, uint16_t generation,
         std::atomic<uint64_t> &launches)
    : device_(std::move(device)), self_(self), generation_(generation),
      exports_(*device_, self.page().exports),
      tickets_(reinterpret_cast<Tickets *>(device_->pin(
          reinterpret_cast<char *>(self.page().tickets.data()), sizeof(Peer::Page::tickets)))),
      launches_(launches) {}

Gpu::~Gpu() {
  self_.page().arena = 0;
  device_->unpin(reinterpret_cast<char *>(self_.page().tickets.data()));
  for (const auto &[peer, link] : links_) {
    if (link.window != nullptr) {
      device_->unpin(peer->window());
    }
  }
}

Gpu::Link &Gpu::link(const Peer &peer) {
  return links_.try_emplace(&peer, *device_, peer).first->second;
}

char *Gpu::acquire_import(const Peer &peer, ExportSlot slot) {
  const std::lock_guard lock(mutex_);
  return link(peer).imports.acquire(slot);
}

char *Gpu::try_acquire_import(const Peer &peer, ExportSlot slot) {
  const std::lock_guard lock(mutex_);
  return link(peer).imports.try_acquire(slot);
}

const Imports &Gpu::imports_of(const Peer &peer) {
  const std::lock_guard lock(mutex_);
  return link(peer).imports;
}

void Gpu::release_import(const Peer &peer, ExportSlot slot) {
  const std::lock_guard lock(mutex_);
  link(peer).imports.release(slot);
}

void Gpu::sweep() {
  const std::lock_guard lock(mutex_);
  exports_.sweep();
  for (auto &[peer, link] : links_) {
    link.imports.sweep();
  }
}

void Gpu::note_sharer(const Peer &peer) {
  const std::lock_guard lock(mutex_);
  sharers_.insert(&peer);
  exports_.set_sharers(sharers_.size());
}

char *Gpu::unexported_arena() {
  if (!arena_) {
    fault_point(Fault::allocate);
    Allocation arena(*device_, arena_bytes, MemoryKind::coherent);
    const std::vector<char> zeros(sizeof(ArenaControl));
    arena.copy(zeros.data(), arena.get(), zeros.size());
    arena_ = std::move(arena);
  }
  return arena_->get();
}

char *Gpu::arena() {
  if (self_.page().arena == 0) {
    const Location location = device_->runtime().locate(unexported_arena());
    const auto slot = acquire_export(location, Exports::Term::own);
    if (!slot) {
      throw DeviceError("the arena cannot be exported");
    }
    self_.page().arena = *slot + 1;
  }
  return unexported_arena();
}

char *Gpu::pinned_window(const Peer &peer) {
  const std::lock_guard lock(mutex_);
  char *&window = link(peer).window;
  if (window == nullptr) {
    fault_point(Fault::pin);
    window = device_->pin(peer.window(), Peer::pinned_bytes);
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
  std::shared_ptr<const PoolBlock> memory = table_pool_.take(bytes);
  Runtime &runtime = device_->runtime();
  runtime.copy(runtime.locate(memory->data()),
               {static_cast<const char *>(data), memory->data(), bytes});
  if (bytes <= most_table_bytes) {
    tables_.push_front({id, std::max(memory->bytes(), least_charge), memory});
    size_t total = 0;
    tables_.remove_if(
        [&](const Table &table) { return (total += table.bytes) > most_table_bytes; });
  }
  return memory;
}

void Gpu::prepare(Reduction reduction) {
  const std::lock_guard lock(mutex_);
  fault_point(Fault::load);
  device_->prepare(reduction);
}

void Gpu::prepare_executor(Protocol protocol) {
  const std::lock_guard lock(mutex_);
  fault_point(Fault::load);
  device_->prepare_executor(protocol);
}

void Gpu::prepare_for_streams() {
  const std::lock_guard lock(mutex_);
  fault_point(Fault::load);
  device_->streams().prepare();
  for (int element = 0; element < GPUCCL_ELEMENT_COUNT; ++element) {
    for (int op = 0; op < GPUCCL_OPERATOR_COUNT; ++op) {
      const Reduction reduction{static_cast<gpuccl_element>(element),
                                static_cast<gpuccl_operator>(op)};
      if (facts_of(reduction).exists) {
        device_->prepare(reduction);
      }
    }
  }
  for (const Protocol protocol : {Protocol::simple, Protocol::ll, Protocol::ll128}) {
    device_->prepare_executor(protocol);
  }
  try {
    // The other ranks on this GPU may be allocating now, so it takes more failures to be sure.
    releases_exports_ = release_probed_ ? releases_exports_ : probe_release(*device_, 10);
    release_probed_ = true;
  } catch (const DeviceError &) {
    return; // Whatever next tries to export steps down, and says why.
  }
}

std::optional<bool> Gpu::reaches(const Peer &peer, uint16_t generation) {
  const std::lock_guard lock(mutex_);
  const Link &known = link(peer);
  return known.probed_generation == generation ? std::optional(known.reached) : std::nullopt;
}

void Gpu::set_reaches(const Peer &peer, uint16_t generation, bool reaches) {
  const std::lock_guard lock(mutex_);
  link(peer).probed_generation = generation;
  link(peer).reached = reaches;
}

bool Gpu::releases_exports() {
  const std::lock_guard lock(mutex_);
  if (!release_probed_) {
    releases_exports_ = probe_release(*device_);
    release_probed_ = true;
  }
  return releases_exports_;
}

} // namespace gpuccl
