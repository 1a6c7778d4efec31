#include "engine/stream/regions.hpp"

#include "engine/all_gather.hpp"
#include "engine/stream/sentry.hpp"

namespace gpuccl::stream {
namespace {

constexpr const char *loss =
    "The memory of gpuccl_alloc_mem is not mapped by all ranks of this node";

struct Offer {
  uint64_t host;
  SegmentAddress page;
  ExportSlot slot;
  Backend backend;
  bool allocated;
  bool exported;
};

/// By the rank's place among those on its host.
using Mappings = std::array<uint64_t, max_ranks>;

template <class Record>
std::vector<Record> gather(const gpuccl_host &host, gpuccl_communicator &communicator,
                           const Record &mine, const std::function<void()> &check) {
  check();
  auto round = std::make_unique<AllGather>(host, communicator, gpuccl_crew_tag, mine);
  try {
    wait_for(
        host, communicator, "alloc_mem",
        [&] {
          check();
          return round->advance();
        },
        [&] { return round->messages().awaited(); });
  } catch (const Error &) {
    round.release()->messages().abandon(); // Open MPI may still have its memory.
    throw;
  }
  std::vector<Record> all(communicator.size);
  for (int rank = 0; rank < communicator.size; ++rank) {
    all[rank] = round->template record<Record>(rank);
  }
  return all;
}

} // namespace

char *Regions::allocate(gpuccl_communicator &communicator, size_t bytes,
                        const std::function<void()> &check) {
  Offer mine{};
  mine.host = host_id();
  std::optional<Region> region;
  std::string cause;
  Gpu *gpu = nullptr;
  try {
    gpu = process_.station.gpu_for(process_.current_gpu());
    if (gpu == nullptr) {
      throw DeviceError("this process has used another GPU or context in MPI");
    }
    fault_point(Fault::allocate);
    // Peers map a part of a page more slowly.
    const size_t whole = round_up(std::max<size_t>(bytes, 1), device_page_bytes);
    region.emplace(Region{gpu->shared_device(), Allocation(gpu->device(), whole), whole});
    mine.allocated = true;
    mine.page = gpu->self().address();
    mine.backend = gpu->device().runtime().backend();
    region->slot = gpu->acquire_export(region->memory.location(), Exports::Term::region);
    mine.exported = region->slot.has_value();
    mine.slot = region->slot.value_or(0);
    cause = "too many allocations are mapped";
  } catch (const DeviceError &error) {
    cause = error.what();
  }
  const auto give_up = [&] {
    if (region) {
      withdraw(*region);
    }
  };
  const auto meet = [&](const auto &record) {
    try {
      return gather(process_.host, communicator, record, check);
    } catch (const Error &) {
      give_up();
      throw;
    }
  };
  const std::vector<Offer> offers = meet(mine);
  if (const auto lacking = std::ranges::find(offers, false, &Offer::allocated);
      lacking != offers.end()) {
    give_up();
    const int rank = region ? static_cast<int>(lacking - offers.begin()) : communicator.rank;
    throw Error(gpuccl_no_memory, "in alloc_mem, " +
                                      name_of_rank(process_.host, &communicator, rank) +
                                      " cannot allocate its memory" + (region ? "" : ": " + cause));
  }
  if (!mine.exported) {
    process_.warn(loss, cause);
  }

  std::vector<int> mates;
  Mappings mapped{};
  for (int rank = 0; rank < communicator.size && mates.size() < max_ranks; ++rank) {
    const Offer &offer = offers[rank];
    if (offer.host != mine.host) {
      continue;
    }
    try {
      const char *address =
          rank == communicator.rank ? region->memory.get()
          : offer.exported && offer.backend == mine.backend
              ? gpu->acquire_import(process_.station.connect(offer.page), offer.slot)
              : nullptr;
      mapped[mates.size()] = reinterpret_cast<uint64_t>(address);
    } catch (const DeviceError &error) {
      process_.warn(loss, error.what());
    }
    mates.push_back(rank);
  }
  const std::vector<Mappings> mappings = meet(mapped);
  const size_t place = std::ranges::find(mates, communicator.rank) - mates.begin();
  for (const int rank : place < mates.size() ? mates : std::vector<int>()) {
    region->mappings[offers[rank].page.pid] = mappings[rank][place];
  }
  char *const memory = region->memory.get();
  const std::lock_guard lock(mutex_);
  regions_.emplace(memory, std::move(*region));
  ++count_;
  return memory;
}

void Regions::withdraw(const Region &region) {
  if (region.slot && region.device->alive()) {
    process_.station.gpu_for(region.memory.location())->with_exports([&](Exports &exports) {
      exports.release(*region.slot);
    });
  }
}

void Regions::free(char *memory) {
  std::unique_lock lock(mutex_);
  auto entry = regions_.extract(memory);
  lock.unlock();
  if (entry.empty()) {
    throw Error(gpuccl_bad_buffer, "in free_mem, that is not an address from gpuccl_alloc_mem");
  }
  --count_;
  // First, as peers' kernels use their mappings for as long as this rank's own do.
  const std::shared_ptr<Device> device = entry.mapped().device;
  if (device->alive()) {
    device->streams().wait_for_all();
  }
  withdraw(entry.mapped());
  entry = {};
  device->disposal.flush();
}

uint64_t Regions::shown_to(int process, const char *bytes, size_t length) {
  const std::lock_guard lock(mutex_);
  auto after = regions_.upper_bound(bytes);
  if (after == regions_.begin()) {
    return 0;
  }
  const auto &[base, region] = *--after;
  const auto mapping = region.mappings.find(process);
  return bytes + length <= base + region.bytes && mapping != region.mappings.end() &&
                 mapping->second != 0
             ? mapping->second + (bytes - base)
             : 0;
}

} // namespace gpuccl::stream
