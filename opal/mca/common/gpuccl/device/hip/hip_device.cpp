#include "device/hip/hip_device.hpp"

#include "device/hip/hip_streams.hpp"
#include "device/hip/stream_copies.hpp"
#include "kernels/entries.hpp"
#include "kernels/fused/solo_plan.hpp"

#include <cstdlib>
#include <mutex>
#include <optional>
#include <set>

namespace gpuccl::hip {
namespace {

using vendor::Place;
using vendor::Scope;

class HipDevice final : public Device {
public:
  HipDevice(Runtime &runtime, const Place &place) : runtime_(runtime), place_(place) {}
  HipDevice(const HipDevice &) = delete;
  HipDevice &operator=(const HipDevice &) = delete;
  ~HipDevice() override {
    streams_.reset();
    give_back([&] { return fence_ != nullptr ? hipEventDestroy(fence_) : hipSuccess; });
    for (hipStream_t stream : {kernel_stream_.use().handle, copy_stream_.use().handle, stand_in_}) {
      give_back([&] { return stream != nullptr ? hipStreamDestroy(stream) : hipSuccess; });
    }
    HipDevice::deallocate(anchor_, vendor::anchor_kind);
  }

  /// Apart from the constructor, so that the destructor undoes a start that fails.
  void start() {
    const Scope scope(place_);
    hipDeviceProp_t properties{};
    GPUCCL_HIP(hipGetDeviceProperties, &properties, place_.ordinal);
    const char *const queues_wanted = std::getenv(vendor::queues_variable);
    anchor_ = allocate(1, vendor::anchor_kind);
    anchor_allocation_ = vendor::describe(anchor_).allocation;
    facts_ = {.name = properties.name,
              .ordinal = place_.ordinal,
              .identity = vendor::identity(place_.ordinal, anchor_),
              .memory_bytes = properties.totalGlobalMem,
              .multiprocessors = static_cast<unsigned>(properties.multiProcessorCount),
              .time_sliced = vendor::time_sliced(place_.ordinal),
              .has_one_queue = queues_wanted != nullptr && std::atoi(queues_wanted) == 1,
              .has_few_queues = vendor::has_few_queues,
              .coherent = vendor::is_coherent(anchor_),
              .orders_nic_writes = vendor::orders_nic_writes(place_.ordinal)};
    hive_ = vendor::hive_of(anchor_);
    kernel_stream_.open();
    copy_stream_.open();
    copies_.emplace(place_, copy_stream_, facts_.time_sliced);
    GPUCCL_HIP(hipEventCreateWithFlags, &fence_, hipEventDisableTiming);
  }

  [[nodiscard]] Runtime &runtime() const override { return runtime_; }
  [[nodiscard]] const DeviceFacts &facts() const override { return facts_; }
  [[nodiscard]] Location place() const override {
    return {.runtime = &runtime_, .ordinal = place_.ordinal, .context = place_.context};
  }
  [[nodiscard]] bool holds(const Location &location) const override {
    const bool here = location.ordinal == place_.ordinal &&
                      (location.context == nullptr || location.context == place_.context);
    return location.runtime == &runtime_ && (here || location.on_any_gpu);
  }
  // A reset takes the anchor with it, and asking about an address is safe at any time.
  [[nodiscard]] bool alive() const override {
    return anchor_ != nullptr && vendor::describe(anchor_).allocation == anchor_allocation_;
  }

  char *allocate(size_t bytes, MemoryKind kind) override {
    const Scope scope(place_);
    void *memory = nullptr;
    switch (kind) {
    case MemoryKind::plain: GPUCCL_HIP(hipMalloc, &memory, bytes); break;
    case MemoryKind::coherent: {
      memory = vendor::allocate_coherent(bytes);
      const std::lock_guard lock(coherent_mutex_);
      coherent_.insert(memory);
      break;
    }
    case MemoryKind::managed:
      GPUCCL_HIP(hipMallocManaged, &memory, bytes, hipMemAttachGlobal);
      break;
    case MemoryKind::pinned:
      GPUCCL_HIP(hipHostMalloc, &memory, bytes, hipHostMallocMapped | hipHostMallocCoherent);
      break;
    case MemoryKind::pool:
      GPUCCL_HIP(hipMallocAsync, &memory, bytes, kernel_stream_.use().handle);
      GPUCCL_HIP(hipStreamSynchronize, kernel_stream_.use().handle);
      break;
    }
    return static_cast<char *>(memory);
  }
  void deallocate(char *memory, MemoryKind kind) noexcept override {
    if (kind == MemoryKind::coherent) {
      const std::lock_guard lock(coherent_mutex_);
      coherent_.erase(memory);
    }
    give_back([&] {
      return kind == MemoryKind::pinned ? hipHostFree(memory)
             : kind == MemoryKind::pool ? hipFreeAsync(memory, kernel_stream_.use().handle)
                                        : hipFree(memory);
    });
  }
  int64_t free_bytes() override {
    const Scope scope(place_);
    return static_cast<int64_t>(vendor::free_bytes());
  }

  [[nodiscard]] bool may_leak_exports() const override { return vendor::may_leak_exports; }
  bool exportable(const Location &location) override {
    return vendor::is_plain_allocation(location);
  }
  IpcHandle export_memory(char *base) override {
    const Scope scope(place_);
    hipIpcMemHandle_t handle{};
    GPUCCL_HIP(hipIpcGetMemHandle, &handle, base);
    const std::lock_guard lock(coherent_mutex_);
    return {same_bits<decltype(IpcHandle::bytes)>(handle), hive_, coherent_.contains(base)};
  }
  char *import_memory(const IpcHandle &handle) override {
    const Scope scope(place_);
    void *mapping = nullptr;
    GPUCCL_HIP(hipIpcOpenMemHandle, &mapping, same_bits<hipIpcMemHandle_t>(handle.bytes),
               hipIpcMemLazyEnablePeerAccess);
    if (const char *why = vendor::why_incoherent(
            anchor_, mapping, hive_ != 0 && handle.hive == hive_, handle.coherent)) {
      deferred_free.add(device_page_bytes,
                        [this, mapping] { close_import(static_cast<char *>(mapping)); });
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

  void load_kernels() override {
    const Scope scope(place_);
    for (int index = 0; index < reduction_indices; ++index) {
      if (const Entries entries = entries_for(Reduction::at(index)); entries.batch != nullptr) {
        kernels_.at(index) = {vendor::load_kernel(entries.solo),
                              vendor::load_kernel(entries.batch)};
      }
    }
    program_kernels_.load();
  }
  void launch(Reduction reduction, const Batch &batch, Completion completion) override {
    const Kernels &kernels = kernels_.at(reduction.index());
    Solo solo;
    if (const unsigned blocks = plan_solo(reduction, batch, solo); blocks > 0) {
      return enqueue(completion, {kernels.solo, blocks, solo.block_threads}, &solo,
                     blocks <= most_counted_blocks);
    }
    const unsigned blocks = batch.blocks();
    return enqueue(completion, {kernels.batch, blocks, block_threads}, &batch,
                   blocks <= most_counted_blocks);
  }
  void launch(const stream::Program &program, Completion completion) override {
    enqueue(completion, program_kernels_.choose(program), &program, true);
  }
  CopyEngine &copy_engine() override { return *copies_; }
  Streams &streams() override { return *streams_; }
  void check_health() override {
    const Scope scope(place_);
    is_done(hipStreamQuery(kernel_stream_.use().handle), "a kernel");
  }

private:
  struct Kernels {
    void *solo;
    void *batch;
  };

  void enqueue(Completion completion, const vendor::Launch &launch, const void *work,
               bool reports) {
    const Scope scope(place_);
    const OwnStream::Use on = completion.queue() == Queue::aside
                                  ? kernel_stream_.use()
                                  : OwnStream::Use{{}, default_stream()};
    hipStream_t stream = on.handle;
    Completion own = completion;
    own.tickets = reports ? own.tickets : nullptr;
    own.finishes_in_stream = !reports || !facts_.coherent;
    std::array<void *, 2> arguments{const_cast<void *>(work), &own};
    if (vendor::needs_event_to_see_peers && !reports && !completion.writes_locally) {
      GPUCCL_HIP(hipEventRecord, fence_, stream);
    }
    vendor::launch(launch, arguments.data(), stream);
    if (!facts_.coherent) {
      GPUCCL_HIP(hipEventRecord, fence_, stream);
    }
    if (own.finishes_in_stream) {
      vendor::write_in_order(stream, &completion.tickets->finished, completion.ticket);
    }
  }

  hipStream_t default_stream() {
    if (!vendor::default_stream_is_barred()) {
      return nullptr;
    }
    if (stand_in_ == nullptr) {
      GPUCCL_HIP(hipStreamCreateWithFlags, &stand_in_, hipStreamDefault);
    }
    return stand_in_;
  }

  /// An error here means that the runtime is shutting down, and has freed the thing itself.
  template <class Call> void give_back(Call call) const noexcept {
    if (!runtime_.ending && alive()) {
      const Scope scope(place_);
      static_cast<void>(call());
    }
  }

  Runtime &runtime_;
  Place place_;
  DeviceFacts facts_;
  char *anchor_ = nullptr;
  uint64_t anchor_allocation_ = 0;
  std::mutex coherent_mutex_;
  std::set<void *> coherent_;
  OwnStream kernel_stream_;
  OwnStream copy_stream_;
  /// For the default stream, while that is barred.
  hipStream_t stand_in_ = nullptr;
  /// Recording it writes back and drops the GPU's caches.
  hipEvent_t fence_ = nullptr;
  uint64_t hive_ = 0;
  std::array<Kernels, reduction_indices> kernels_{};
  ProgramKernels program_kernels_;
  std::optional<StreamCopies> copies_;
  std::unique_ptr<Streams> streams_ =
      make_streams(*this, place_, program_kernels_, {&kernel_stream_, &copy_stream_});
};

} // namespace

std::unique_ptr<Device> open_device(Runtime &runtime, const Place &place) {
  auto device = std::make_unique<HipDevice>(runtime, place);
  device->start();
  return device;
}

} // namespace gpuccl::hip
