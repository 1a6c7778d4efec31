// The plug-in links its own copy of the CUDA runtime, so the program's last error is out of reach.
#include "device/hip/nvlinks.hpp"
#include "device/hip/vendor.hpp"

#include <cuda.h>
#include <functional>
#include <nvtx3/nvToolsExt.h>

namespace gpuccl::hip::vendor {
namespace {

void check_driver(CUresult status, const char *call) {
  if (status != CUDA_SUCCESS) {
    const char *text = "unknown error";
    cuGetErrorString(status, &text);
    throw DeviceError(std::string(call) + " failed: " + (text != nullptr ? text : "unknown error"));
  }
}

} // namespace

const Backend backend = Backend::cuda;
const MemoryKind anchor_kind = MemoryKind::pinned;
const bool needs_event_to_see_peers = false;
const bool may_leak_exports = false;
const bool event_queries_spoil_captures = false;
const bool has_few_queues = false;

hipStreamCaptureMode exchange_capture_mode(hipStreamCaptureMode mode) {
  auto exchanged = static_cast<CUstreamCaptureMode>(mode);
  cuThreadExchangeStreamCaptureMode(&exchanged);
  return static_cast<hipStreamCaptureMode>(exchanged);
}

// Contexts, not cudaSetDevice: going back to a device that the thread never used would start it.
Scope::Scope(const Place &place) {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  previous_.context = current;
  switched_ = current != place.context;
  if (switched_) {
    cuCtxSetCurrent(static_cast<CUcontext>(place.context));
  }
}

Scope::~Scope() {
  exchange_capture_mode(capture_mode_);
  if (switched_) {
    cuCtxSetCurrent(static_cast<CUcontext>(previous_.context));
  }
}

Location current(hipStream_t stream) {
  CUcontext context = nullptr;
  if (stream == nullptr || cuStreamGetCtx(stream, &context) != CUDA_SUCCESS) {
    cuCtxGetCurrent(&context);
  }
  if (context != nullptr) {
    const Scope scope({0, context});
    CUdevice ordinal = 0;
    cuCtxGetDevice(&ordinal);
    return {.ordinal = ordinal, .context = context};
  }
  // This thread has chosen none, but another may have. GPU 0 also gets started by accident.
  int ordinal = 0;
  cuDeviceGetCount(&ordinal);
  for (int active = 0; ordinal > 0 && active == 0;) {
    unsigned flags = 0;
    cuDevicePrimaryCtxGetState(--ordinal, &flags, &active);
  }
  return {.ordinal = ordinal, .on_any_gpu = true};
}

Place resolve(Place place) {
  if (place.context == nullptr) {
    CUcontext current = nullptr;
    cuCtxGetCurrent(&current);
    const cudaError_t status = cudaSetDevice(place.ordinal);
    CUcontext primary = nullptr;
    cuCtxGetCurrent(&primary);
    cuCtxSetCurrent(current);
    check(status, "cudaSetDevice");
    place.context = primary;
  }
  return place;
}

Location describe(const void *address) {
  Location location;
  unsigned type = 0;
  unsigned managed = 0;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_CONTEXT,          CU_POINTER_ATTRIBUTE_BUFFER_ID,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
  std::array<void *, names.size()> values{
      &type,          &location.ordinal, &location.context, &location.allocation,
      &location.base, &location.bytes,   &managed};
  // This fails only while the driver is not running, and then there is no device memory.
  if (cuPointerGetAttributes(names.size(), names.data(), values.data(),
                             reinterpret_cast<CUdeviceptr>(address)) != CUDA_SUCCESS ||
      type == 0) {
    return {};
  }
  location.pinned = type != CU_MEMORYTYPE_DEVICE; // Managed memory says so too.
  location.on_any_gpu = location.pinned || managed != 0;
  return location;
}

bool is_plain_allocation(const Location &location) {
  int capable = 0;
  return cuPointerGetAttribute(&capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                               reinterpret_cast<CUdeviceptr>(location.base)) == CUDA_SUCCESS &&
         capable != 0;
}

// CUDA does not name the link, but of those between GPUs only NVLink carries atomics.
void describe_link(int from, int to, Wiring::Neighbour &neighbour) {
  int atomics = 0;
  GPUCCL_HIP(cudaDeviceGetP2PAttribute, &atomics, cudaDevP2PAttrNativeAtomicSupported, from, to);
  neighbour.linked = atomics != 0;
}

void complete(int ordinal, Wiring &wiring) {
  int major = 0;
  int minor = 0;
  GPUCCL_HIP(cudaDeviceGetAttribute, &major, cudaDevAttrComputeCapabilityMajor, ordinal);
  GPUCCL_HIP(cudaDeviceGetAttribute, &minor, cudaDevAttrComputeCapabilityMinor, ordinal);
  ("sm_" + std::to_string(10 * major + minor))
      .copy(wiring.architecture.data(), wiring.architecture.size() - 1);
  count_nvlinks(wiring);
}

uint64_t identity(int ordinal, const void * /*own*/) {
  CUuuid uuid{};
  check_driver(cuDeviceGetUuid_v2(&uuid, ordinal), "cuDeviceGetUuid"); // Tells MIG instances apart.
  return std::hash<std::string_view>{}({uuid.bytes, sizeof uuid.bytes});
}

// Not the runtime's call, which would start a GPU again that the program has just reset.
size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  check_driver(cuMemGetInfo(&free, &total), "cuMemGetInfo");
  return free;
}

const char *const queues_variable = "CUDA_DEVICE_MAX_CONNECTIONS";

bool time_sliced(int ordinal) {
  int under_mps = 0;
  cuDeviceGetAttribute(&under_mps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, ordinal);
  return under_mps == 0;
}

bool orders_nic_writes(int ordinal) {
  int ordering = 0;
  GPUCCL_HIP(cudaDeviceGetAttribute, &ordering, cudaDevAttrGPUDirectRDMAWritesOrdering, ordinal);
  return ordering >= cudaGPUDirectRDMAWritesOrderingOwner;
}

hipStream_t make_own_stream(Priority priority) {
  hipStream_t stream = nullptr;
  int lowest = 0;
  int highest = 0;
  GPUCCL_HIP(cudaDeviceGetStreamPriorityRange, &lowest, &highest);
  GPUCCL_HIP(cudaStreamCreateWithPriority, &stream, hipStreamNonBlocking,
             priority == Priority::highest ? highest : lowest);
  return stream;
}

bool crowds_highest_priority(hipStream_t /*stream*/) { return false; }
void close_default_streams_work() {}

bool is_coherent(const void * /*own*/) { return true; }
uint64_t hive_of(const void * /*own*/) { return 0; }
const char *why_incoherent(const void * /*own*/, const void * /*mapping*/, bool /*in_one_hive*/,
                           bool /*uncached*/) {
  return nullptr;
}

void *allocate_coherent(size_t bytes) {
  void *memory = nullptr;
  GPUCCL_HIP(cudaMalloc, &memory, bytes);
  return memory;
}

// Needs the open kernel module. Without it there is no descriptor, and nvidia-peermem may serve.
NicView show_to_nic(char *base, size_t bytes) {
  const auto address = reinterpret_cast<CUdeviceptr>(base);
  const unsigned synchronous = 1;
  cuPointerSetAttribute(&synchronous, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address);
  int descriptor = -1;
  const CUresult status = cuMemGetHandleForAddressRange(&descriptor, address, bytes,
                                                        CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
  return {base, status == CUDA_SUCCESS ? descriptor : -1};
}

void *load_kernel(const void *entry) {
  cudaFuncAttributes attributes{};
  GPUCCL_HIP(cudaFuncGetAttributes, &attributes, entry);
  cudaFunction_t kernel = nullptr;
  GPUCCL_HIP(cudaGetFuncBySymbol, &kernel, entry);
  return kernel;
}

// The driver's launch is 0.3 µs quicker than the runtime's.
// Both came with Hopper. NCCL trusts the driver with an early start only from 12.3 on.
bool has_launch_attributes(const void *entry) {
  cudaFuncAttributes attributes{};
  GPUCCL_HIP(cudaFuncGetAttributes, &attributes, entry);
  int driver = 0;
  check_driver(cuDriverGetVersion(&driver), "cuDriverGetVersion");
  return attributes.ptxVersion >= 90 && driver >= 12030;
}

void launch(const Launch &launch, void **arguments, hipStream_t stream) {
  std::array<CUlaunchAttribute, 2> attributes{};
  CUlaunchConfig config{std::min(launch.blocks, most_row_blocks),
                        divide_up(launch.blocks, most_row_blocks),
                        1,
                        launch.threads,
                        1,
                        1,
                        0,
                        stream,
                        attributes.data(),
                        0};
  if (launch.fences_remotely) {
    CUlaunchAttribute &domain = attributes.at(config.numAttrs++);
    domain.id = CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN;
    domain.value.memSyncDomain = CU_LAUNCH_MEM_SYNC_DOMAIN_REMOTE;
  }
  if (launch.starts_early) {
    CUlaunchAttribute &early = attributes.at(config.numAttrs++);
    early.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    early.value.programmaticStreamSerializationAllowed = 1;
  }
  check_driver(
      cuLaunchKernelEx(&config, static_cast<CUfunction>(launch.kernel), arguments, nullptr),
      "cuLaunchKernelEx");
}

bool may_be_captured(hipStream_t /*stream*/) { return true; }

uint64_t stream_id(hipStream_t stream) {
  unsigned long long id = 0;
  check_driver(cuStreamGetId(stream, &id), "cuStreamGetId");
  return id;
}

void keep_in_graph(hipStream_t stream, std::shared_ptr<void> token) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  cudaUserObject_t object = nullptr;
  GPUCCL_HIP(cudaStreamGetCaptureInfo, stream, &status, nullptr, &graph);
  GPUCCL_HIP(
      cudaUserObjectCreate, &object, new std::shared_ptr<void>(std::move(token)),
      [](void *kept) { delete static_cast<std::shared_ptr<void> *>(kept); }, 1,
      cudaUserObjectNoDestructorSync);
  GPUCCL_HIP(cudaGraphRetainUserObject, graph, object, 1, cudaGraphUserObjectMove);
}

void write_in_order(hipStream_t stream, uint64_t *word, uint64_t value) {
  check_driver(cuStreamWriteValue64(stream, reinterpret_cast<CUdeviceptr>(word), value,
                                    CU_STREAM_WRITE_VALUE_DEFAULT),
               "cuStreamWriteValue64");
}

void wait_in_order(hipStream_t stream, uint64_t *word, uint64_t value) {
  check_driver(cuStreamWaitValue64(stream, reinterpret_cast<CUdeviceptr>(word), value,
                                   CU_STREAM_WAIT_VALUE_GEQ),
               "cuStreamWaitValue64");
}

uint64_t begin_range(const char *name) { return nvtxRangeStartA(name); }
void end_range(uint64_t range) { nvtxRangeEnd(range); }

} // namespace gpuccl::hip::vendor
