#include "device/hip/hip_device.hpp"

#include "device/hip/hip_streams.hpp"
#include "device/hip/stream_copies.hpp"
#include "kernels/entries.hpp"
#include "kernels/solo_plan.hpp"

#include <mutex>
#include <optional>
#include <vector>

namespace gpuccl::hip {
namespace {

using vendor::Place;
using vendor::Scope;

/// Events that marks have given back, since making one takes longer than using it.
struct SpareEvents {
  std::mutex mutex;
  std::vector<hipEvent_t> events;
};

class EventMark final : public StreamMark {
public:
  EventMark(const Place &place, hipStream_t aside, SpareEvents &spare)
      : place_(place), aside_(aside), spare_(spare) {
    const std::lock_guard lock(spare.mutex);
    if (spare.events.empty()) {
      GPUCCL_HIP(hipEventCreateWithFlags, &event_, hipEventDisableTiming);
    } else {
      event_ = spare.events.back();
      spare.events.pop_back();
    }
  }
  EventMark(const EventMark &) = delete;
  EventMark &operator=(const EventMark &) = delete;
  ~EventMark() override {
    const std::lock_guard lock(spare_.mutex);
    spare_.events.push_back(event_);
  }

  void record(hipStream_t stream) { GPUCCL_HIP(hipEventRecord, event_, stream); }
  bool passed() override {
    const Scope scope(place_);
    return is_done(hipEventQuery(event_), "the default stream's work");
  }
  void hold_aside_queue() override {
    const Scope scope(place_);
    GPUCCL_HIP(hipStreamWaitEvent, aside_, event_, 0);
  }

private:
  Place place_;
  hipStream_t aside_;
  SpareEvents &spare_;
  hipEvent_t event_ = nullptr;
};

class HipDevice final : public Device {
public:
  HipDevice(Runtime &runtime, const Place &place) : runtime_(runtime), place_(place) {}
  HipDevice(const HipDevice &) = delete;
  HipDevice &operator=(const HipDevice &) = delete;
  ~HipDevice() override {
    for (hipEvent_t event : spare_.events) {
      give_back([&] { return hipEventDestroy(event); });
    }
    give_back([&] { return stream_ != nullptr ? hipStreamDestroy(stream_) : hipSuccess; });
    give_back([&] { return copies_ ? hipStreamDestroy(copies_->stream()) : hipSuccess; });
    HipDevice::deallocate(anchor_, vendor::anchor_kind);
  }

  /// Apart from the constructor, so that the destructor undoes a start that fails.
  void start() {
    const Scope scope(place_);
    hipDeviceProp_t properties{};
    GPUCCL_HIP(hipGetDeviceProperties, &properties, place_.ordinal);
    facts_ = {.name = properties.name,
              .ordinal = place_.ordinal,
              .identity = vendor::identity(place_.ordinal),
              .memory_bytes = properties.totalGlobalMem,
              .multiprocessors = static_cast<unsigned>(properties.multiProcessorCount),
              .time_sliced = vendor::time_sliced(place_.ordinal)};
    anchor_ = allocate(1, vendor::anchor_kind);
    anchor_allocation_ = vendor::describe(anchor_).location.allocation;
    stream_ = vendor::make_own_stream();
  }

  [[nodiscard]] Runtime &runtime() const override { return runtime_; }
  [[nodiscard]] const DeviceFacts &facts() const override { return facts_; }
  [[nodiscard]] bool holds(const Location &location) const override {
    return location.runtime == &runtime_ && location.ordinal == place_.ordinal &&
           (location.context == nullptr || location.context == place_.context);
  }
  // A reset takes the anchor with it, and asking about an address is safe at any time.
  [[nodiscard]] bool alive() const override {
    return anchor_ != nullptr &&
           vendor::describe(anchor_).location.allocation == anchor_allocation_;
  }

  char *allocate(size_t bytes, MemoryKind kind) override {
    const Scope scope(place_);
    void *memory = nullptr;
    switch (kind) {
    case MemoryKind::plain: GPUCCL_HIP(hipMalloc, &memory, bytes); break;
    case MemoryKind::coherent: memory = vendor::allocate_coherent(bytes); break;
    case MemoryKind::managed:
      GPUCCL_HIP(hipMallocManaged, &memory, bytes, hipMemAttachGlobal);
      break;
    case MemoryKind::pinned:
      GPUCCL_HIP(hipHostMalloc, &memory, bytes, hipHostMallocMapped | hipHostMallocCoherent);
      break;
    case MemoryKind::pool:
      GPUCCL_HIP(hipMallocAsync, &memory, bytes, stream_);
      GPUCCL_HIP(hipStreamSynchronize, stream_);
      break;
    }
    return static_cast<char *>(memory);
  }
  void deallocate(char *memory, MemoryKind kind) noexcept override {
    give_back([&] {
      return kind == MemoryKind::pinned ? hipHostFree(memory)
             : kind == MemoryKind::pool ? hipFreeAsync(memory, stream_)
                                        : hipFree(memory);
    });
  }
  int64_t free_bytes() override {
    const Scope scope(place_);
    size_t free = 0;
    size_t total = 0;
    GPUCCL_HIP(hipMemGetInfo, &free, &total);
    return static_cast<int64_t>(free);
  }

  bool exportable(const Location &location) override {
    return vendor::is_plain_allocation(location);
  }
  IpcHandle export_memory(char *base) override {
    const Scope scope(place_);
    hipIpcMemHandle_t handle{};
    GPUCCL_HIP(hipIpcGetMemHandle, &handle, base);
    return same_bits<IpcHandle>(handle);
  }
  char *import_memory(const IpcHandle &handle) override {
    const Scope scope(place_);
    void *mapping = nullptr;
    GPUCCL_HIP(hipIpcOpenMemHandle, &mapping, same_bits<hipIpcMemHandle_t>(handle),
               hipIpcMemLazyEnablePeerAccess);
    if (const char *why = vendor::why_incoherent(anchor_, mapping)) {
      dispose_of_import(static_cast<char *>(mapping));
      throw DeviceError(why);
    }
    return static_cast<char *>(mapping);
  }
  void close_import(char *mapping) noexcept override {
    give_back([&] { return hipIpcCloseMemHandle(mapping); });
  }
  char *pin(char *host, size_t bytes) override {
    const Scope scope(place_);
    void *address = nullptr;
    GPUCCL_HIP(hipHostRegister, host, bytes, hipHostRegisterMapped);
    GPUCCL_HIP(hipHostGetDevicePointer, &address, host, 0);
    return static_cast<char *>(address);
  }
  void unpin(char *host) noexcept override {
    give_back([&] { return hipHostUnregister(host); });
  }
  NicView show_to_nic(char *base, size_t bytes) override {
    const Scope scope(place_);
    return vendor::show_to_nic(base, bytes);
  }

  bool default_stream_idle() override {
    const Scope scope(place_);
    return is_done(hipStreamQuery(nullptr), "the default stream's work");
  }
  std::unique_ptr<StreamMark> mark_default_stream() override {
    const Scope scope(place_);
    auto mark = std::make_unique<EventMark>(place_, stream_, spare_);
    mark->record(nullptr);
    return mark;
  }

  void prepare(Reduction reduction) override {
    Kernels &kernels = kernels_.at(reduction.index());
    if (kernels.batch == nullptr) {
      const Scope scope(place_);
      const Entries entries = entries_for(reduction);
      kernels = {vendor::load_kernel(entries.solo), vendor::load_kernel(entries.batch),
                 entries.relay != nullptr ? vendor::load_kernel(entries.relay) : nullptr};
    }
  }
  void launch(Reduction reduction, const Batch &batch, Completion completion) override {
    const Kernels &kernels = kernels_.at(reduction.index());
    Solo solo;
    if (const unsigned blocks = plan_solo(reduction, batch, solo); blocks > 0) {
      return enqueue(completion, kernels.solo, blocks, solo.block_threads, &solo,
                     blocks <= most_counted_blocks);
    }
    const unsigned blocks = batch.blocks();
    return enqueue(completion, kernels.batch, blocks, block_threads, &batch,
                   blocks <= most_counted_blocks);
  }
  void launch(Reduction reduction, const Relay &relay, Completion completion) override {
    return enqueue(completion, kernels_.at(reduction.index()).relay, relay.blocks, relay_threads,
                   &relay, true);
  }
  void prepare_executor(Protocol protocol) override {
    if (void *&kernel = executors_.at(static_cast<size_t>(protocol)); kernel == nullptr) {
      const Scope scope(place_);
      kernel = vendor::load_kernel(entry_for(protocol));
    }
  }
  void launch(Reduction /*reduction*/, const Execution &execution, Completion completion) override {
    return enqueue(completion, executors_.at(static_cast<size_t>(execution.protocol)),
                   execution.lanes, execution.threads, &execution, true);
  }
  CopyEngine &copy_engine() override { return copies_ ? *copies_ : copies_.emplace(place_); }
  Streams &streams() override { return *streams_; }
  void check_health() override {
    const Scope scope(place_);
    is_done(hipStreamQuery(stream_), "a kernel");
  }

private:
  struct Kernels {
    void *solo;
    void *batch;
    void *relay;
  };

  void enqueue(Completion completion, void *kernel, unsigned blocks, unsigned threads,
               const void *work, bool reports) {
    const Scope scope(place_);
    hipStream_t stream = completion.queue() == Queue::aside ? stream_ : nullptr;
    Completion own = completion;
    own.tickets = reports ? own.tickets : nullptr;
    std::array<void *, 2> arguments{const_cast<void *>(work), &own};
    if (vendor::needs_event_to_see_peers && !reports && !completion.writes_locally) {
      EventMark(place_, stream_, spare_).record(stream);
    }
    vendor::launch(kernel, blocks, threads, arguments.data(), stream);
    if (!reports) {
      vendor::write_in_order(stream, &completion.tickets->finished, completion.ticket);
    }
  }

  /// An error here means that the runtime is shutting down, and has freed the thing itself.
  template <class Call> void give_back(Call call) const noexcept {
    if (alive()) {
      const Scope scope(place_);
      static_cast<void>(call());
    }
  }

  Runtime &runtime_;
  Place place_;
  DeviceFacts facts_;
  char *anchor_ = nullptr;
  uint64_t anchor_allocation_ = 0;
  hipStream_t stream_ = nullptr;
  SpareEvents spare_;
  std::array<Kernels, reduction_indices> kernels_{};
  std::array<void *, protocols> executors_{};
  std::optional<StreamCopies> copies_;
  std::unique_ptr<Streams> streams_ = make_streams(*this, place_);
};

} // namespace

std::unique_ptr<Device> open_device(Runtime &runtime, const Place &place) {
  auto device = std::make_unique<HipDevice>(runtime, place);
  device->start();
  return device;
}

} // namespace gpuccl::hip
