#include "stream/regions.hpp"

#include "connect/all_gather.hpp"
#include "core/abandoned.hpp"
#include "core/watchdog.hpp"
#include "kernels/program/program.hpp"
#include "plan/schedule/batch_writer.hpp"

namespace gpuccl::stream {
namespace {

constexpr const char *loss =
    "Some memory of gpuccl_alloc_mem or gpuccl_register is not mapped by all ranks of this node";

struct RegionDescriptor {
  uint64_t host;
  SegmentAddress page;
  /// Of the region in its allocation.
  uint64_t offset;
  ExportSlot slot;
  Backend backend;
  bool has_memory;
  bool exported;
};

/// By the rank's place among those on its host.
using Mappings = std::array<uint64_t, max_ranks>;

template <class Record>
std::vector<Record> gather(const gpuccl_host &host, gpuccl_communicator &communicator,
                           const char *call, const Record &mine,
                           const std::function<void()> &check) {
  check();
  auto round = std::make_shared<AllGather>(host, communicator, gpuccl_stream_connect_tag, mine);
  try {
    wait_for(
        host, communicator, call,
        [&] {
          check();
          return round->advance();
        },
        [&] { return round->messages().awaited(); });
  } catch (const Error &) {
    round->messages().abandon();
    keep_for_good(round);
    throw;
  }
  return round->template records<Record>();
}

} // namespace

Regions::Region Regions::allocate(size_t bytes) {
  Gpu *const gpu = process_.local.gpu_for(process_.current_gpu(nullptr));
  if (gpu == nullptr) {
    throw DeviceError("this process has used another GPU or context in MPI");
  }
  fault_point(Fault::allocate);
  Allocation memory = gpu->with_exports(
      [&](Exports &exports) { return exports.allocate(bytes, MemoryKind::plain); });
  const Location location = memory.location();
  return {memory.get(), location.bytes, gpu->shared_device(), location, std::move(memory)};
}

Regions::Region Regions::adopt(const Wanted &wanted) {
  process_.runtimes.refresh(process_.runtimes.seen());
  Region region{wanted.memory, wanted.bytes};
  region.location = wanted.bytes > 0 ? process_.runtimes.locate(wanted.memory) : Location{};
  Gpu *const gpu = region.location.on_device() ? process_.local.gpu_for(region.location) : nullptr;
  if (gpu == nullptr || !gpu->device().exportable(region.location)) {
    return region;
  }
  if (!region.location.covers(wanted.memory, wanted.bytes)) {
    throw DeviceError("it goes beyond its allocation");
  }
  region.device = gpu->shared_device();
  return region;
}

Gpu *Regions::gpu_of(const Region &region) const {
  return region.device != nullptr && region.device->alive()
             ? process_.local.gpu_for(region.location)
             : nullptr;
}

void Regions::export_region(Region &region) {
  Gpu *const gpu = gpu_of(region);
  if (gpu == nullptr) {
    return;
  }
  try {
    // The program may just have freed a buffer at that address, which peers had mapped.
    gpu->await_unmapping(region.location);
    region.slot = gpu->acquire_export(region.location, Exports::Term::registered);
    if (!region.slot) {
      process_.warn(loss, "too many allocations are mapped, or an earlier one at its address is");
    }
  } catch (const DeviceError &error) {
    process_.warn(loss, error.what());
  }
}

char *Regions::add(gpuccl_communicator &communicator, const Wanted &wanted,
                   const std::function<void()> &check) {
  const char *const call = wanted.allocates ? "alloc_mem" : "register";
  RegionDescriptor mine{};
  mine.host = host_id();
  Region region;
  std::string cause;
  try {
    region = wanted.allocates ? allocate(wanted.bytes) : adopt(wanted);
    mine.has_memory = true;
  } catch (const DeviceError &error) {
    cause = std::string(": ") + error.what();
  }
  export_region(region);
  Gpu *const gpu = gpu_of(region);
  if (gpu != nullptr) {
    mine.page = gpu->self().address();
    mine.backend = gpu->device().runtime().backend();
    mine.exported = region.slot.has_value();
    mine.slot = region.slot.value_or(0);
    mine.offset = region.memory - region.location.base;
  }
  const auto meet = [&](const auto &record) {
    try {
      return gather(process_.host, communicator, call, record, check);
    } catch (const Error &) {
      withdraw(region);
      throw;
    }
  };
  const std::vector<RegionDescriptor> offers = meet(mine);
  if (const auto lacking = std::ranges::find(offers, false, &RegionDescriptor::has_memory);
      lacking != offers.end()) {
    withdraw(region);
    const int rank =
        mine.has_memory ? static_cast<int>(lacking - offers.begin()) : communicator.rank;
    throw Error(
        wanted.allocates ? gpuccl_no_memory : gpuccl_bad_buffer,
        std::string("in ") + call + ", " + name_of_rank(process_.host, &communicator, rank) +
            (wanted.allocates ? " cannot allocate" : " cannot register") + " its memory" + cause);
  }

  std::vector<int> mates;
  Mappings mapped{};
  for (int rank = 0; rank < communicator.size && mates.size() < max_ranks; ++rank) {
    const RegionDescriptor &offer = offers[rank];
    if (offer.host != mine.host) {
      continue;
    }
    try {
      if (rank == communicator.rank && gpu != nullptr) {
        mapped[mates.size()] = word_of(region.memory);
      } else if (gpu != nullptr && offer.exported && offer.backend == mine.backend) {
        const Mapping base = gpu->acquire_import(*process_.local.connect(offer.page), offer.slot);
        mapped[mates.size()] = word_of(base.get() + offer.offset);
      }
    } catch (const DeviceError &error) {
      process_.warn(loss, error.what());
    }
    mates.push_back(rank);
  }
  const std::vector<Mappings> mappings = meet(mapped);
  const size_t place = std::ranges::find(mates, communicator.rank) - mates.begin();
  for (const int rank : place < mates.size() ? mates : std::vector<int>()) {
    region.mappings[offers[rank].page.process] = mappings[rank][place];
  }
  char *const memory = region.memory;
  const std::lock_guard lock(mutex_);
  regions_.emplace(memory, std::move(region));
  ++count_;
  return memory;
}

void Regions::offer(char *memory, size_t bytes) {
  Region region;
  try {
    region = adopt({.memory = memory, .bytes = bytes});
  } catch (const DeviceError &error) {
    throw Error(gpuccl_bad_buffer,
                std::string("that memory cannot be registered: ") + error.what());
  }
  region.offered = true;
  export_region(region);
  if (region.slot) {
    region.mappings[this_process()] = word_of(memory);
    gpu_of(region)->invite_peers(*region.slot);
  }
  const std::lock_guard lock(mutex_);
  regions_.emplace(memory, std::move(region));
  ++count_;
}

// The memory comes back only once peers have closed their mappings.
void Regions::withdraw(const Region &region) {
  if (Gpu *const gpu = region.slot ? gpu_of(region) : nullptr) {
    gpu->with_exports([&](Exports &exports) { exports.release(*region.slot); });
    gpu->await_unmapping(region.location);
  }
}

void Regions::remove(char *memory, bool allocated) {
  std::unique_lock lock(mutex_);
  const auto [first, end] = regions_.equal_range(memory);
  const auto found = std::find_if(first, end, [&](const auto &entry) {
    return entry.second.allocation.has_value() == allocated;
  });
  if (found == end) {
    throw Error(gpuccl_bad_buffer,
                allocated ? "in free_mem, that is not an address from gpuccl_alloc_mem"
                          : "in deregister, that address has not been given to gpuccl_register");
  }
  auto entry = regions_.extract(found);
  lock.unlock();
  --count_;
  const std::shared_ptr<Device> device = entry.mapped().device;
  if (device == nullptr) {
    return;
  }
  if (entry.mapped().offered) {
    return withdraw(entry.mapped());
  }
  // First, as peers' kernels use their mappings for as long as this rank's own do.
  if (device->alive()) {
    device->streams().wait_for_all();
  }
  withdraw(entry.mapped());
  entry = {};
  device->deferred_free.flush();
}

uint64_t Regions::mapping_of(const Region &region, ProcessId process) {
  if (const auto known = region.mappings.find(process); known != region.mappings.end()) {
    return known->second;
  }
  const ExportTable::Answer *const answer =
      region.offered && region.slot
          ? process_.local.self()->page().exports.answer_of(*region.slot, process)
          : nullptr;
  return answer != nullptr && answer->base != 0
             ? answer->base + (region.memory - region.location.base)
             : 0;
}

// Regions may overlap, as the same memory can be registered with several communicators.
uint64_t Regions::mapped_to(ProcessId process, const char *bytes, size_t length) {
  const std::lock_guard lock(mutex_);
  for (auto next = std::make_reverse_iterator(regions_.upper_bound(bytes));
       next != regions_.rend() && next->second.location.covers(bytes, 0); ++next) {
    const auto &[base, region] = *next;
    const uint64_t mapping = mapping_of(region, process);
    if (bytes + length <= base + region.bytes && mapping != 0) {
      return mapping + (bytes - base);
    }
  }
  return 0;
}

} // namespace gpuccl::stream
