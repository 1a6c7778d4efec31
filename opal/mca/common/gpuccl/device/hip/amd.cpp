#include "device/hip/vendor.hpp"
#include "device/roctx.hpp"

#include <algorithm>
#include <cstdio>
#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <functional>
#include <hsa/hsa_ext_amd.h>
#include <map>
#include <mutex>
#include <vector>

namespace gpuccl::hip::vendor {
namespace {

/// The program shares this runtime, so an error of ours must not stay behind as its last error.
/// Before HIP 7 each call replaces that, so the program's is lost, and any success clears ours.
void forget_own_error(bool had_error) {
  int ordinal = 0;
  static_cast<void>(had_error ? hipGetDevice(&ordinal) : hipGetLastError());
}

/// Asks the layer below HIP, which starts nothing and leaves the last error alone.
hsa_amd_pointer_info_t hsa_pointer(const void *address) {
  hsa_amd_pointer_info_t info{};
  info.size = sizeof info;
  if (hsa_amd_pointer_info(address, &info, nullptr, nullptr, nullptr) != HSA_STATUS_SUCCESS) {
    info.type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  }
  return info;
}

bool runtime_started() {
  uint16_t version = 0;
  return hsa_system_get_info(HSA_SYSTEM_INFO_VERSION_MAJOR, &version) == HSA_STATUS_SUCCESS;
}

template <class T> T fact_of(hsa_agent_t agent, int name) {
  T fact{};
  hsa_agent_get_info(agent, static_cast<hsa_agent_info_t>(name), &fact);
  return fact;
}

/// What HIP knows of an address. It is not asked for the memory type, for which HIP 5 takes host
/// memory for an array and follows its first word.
struct Attributes {
  // HIP writes 32 bits of some attributes and 8 of others, so each goes into a zeroed word.
  uint64_t on_host = 0;
  uint64_t managed = 0;
  uint64_t ordinal = 0;
  uint64_t allocation = 0;
  hipDeviceptr_t base = nullptr;
  size_t bytes = 0;

  explicit Attributes(const void *address) {
    std::array names{HIP_POINTER_ATTRIBUTE_HOST_POINTER, HIP_POINTER_ATTRIBUTE_IS_MANAGED,
                     HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, HIP_POINTER_ATTRIBUTE_BUFFER_ID};
    std::array<void *, names.size()> values{&on_host, &managed, &ordinal, &allocation};
    const bool had_error = hipPeekAtLastError() != hipSuccess;
    static_cast<void>(hipDrvPointerGetAttributes(names.size(), names.data(), values.data(),
                                                 const_cast<void *>(address)));
    if (on_device()) { // The range attribute is cut to 32 bits.
      static_cast<void>(hipMemGetAddressRange(&base, &bytes, const_cast<void *>(address)));
    }
    forget_own_error(had_error);
  }

  [[nodiscard]] bool on_device() const { return allocation != 0 && (on_host == 0 || managed != 0); }
  /// HIP has one endless allocation on GPU 0 for memory that it reaches but did not make: OpenMP's,
  /// and in HIP 5 with XNACK, all of the host's.
  [[nodiscard]] bool foreign() const { return bytes == SIZE_MAX; }
};

/// HIP's number for it, or 0 if HIP does not show that GPU.
int ordinal_of(hsa_agent_t gpu) {
  thread_local std::pair<uint64_t, int> last{};
  if (last.first == gpu.handle) {
    return last.second;
  }
  const auto place = fact_of<uint32_t>(gpu, HSA_AMD_AGENT_INFO_BDFID);
  std::array<char, 32> bus{};
  std::snprintf(bus.data(), bus.size(), "%04x:%02x:%02x.%x",
                fact_of<uint32_t>(gpu, HSA_AMD_AGENT_INFO_DOMAIN), place >> 8 & 0xff,
                place >> 3 & 0x1f, place & 7);
  const bool had_error = hipPeekAtLastError() != hipSuccess;
  int ordinal = 0;
  static_cast<void>(hipDeviceGetByPCIBusId(&ordinal, bus.data()));
  forget_own_error(had_error);
  last = {gpu.handle, ordinal};
  return ordinal;
}

bool is_on_gpu(const hsa_amd_pointer_info_t &info) {
  return info.type != HSA_EXT_POINTER_TYPE_UNKNOWN && info.agentOwner.handle != 0 &&
         fact_of<hsa_device_type_t>(info.agentOwner, HSA_AGENT_INFO_DEVICE) == HSA_DEVICE_TYPE_GPU;
}

/// Such memory is never exported, so its address may serve as its id.
Location describe_foreign(const void *address) {
  const hsa_amd_pointer_info_t info = hsa_pointer(address);
  if (!is_on_gpu(info)) {
    return {};
  }
  return {.ordinal = ordinal_of(info.agentOwner),
          .allocation = ~reinterpret_cast<uint64_t>(info.agentBaseAddress),
          .base = static_cast<char *>(info.agentBaseAddress),
          .bytes = info.sizeInBytes};
}

bool over_pcie(hsa_agent_t from, hsa_agent_t to) {
  hsa_amd_memory_pool_t pool{};
  hsa_amd_agent_iterate_memory_pools(
      to,
      [](hsa_amd_memory_pool_t first, void *found) {
        *static_cast<hsa_amd_memory_pool_t *>(found) = first;
        return HSA_STATUS_INFO_BREAK;
      },
      &pool);
  uint32_t hops = 0;
  hsa_amd_agent_memory_pool_get_info(from, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS,
                                     &hops);
  std::vector<hsa_amd_memory_pool_link_info_t> links(hops);
  return hops > 0 &&
         hsa_amd_agent_memory_pool_get_info(from, pool, HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO,
                                            links.data()) == HSA_STATUS_SUCCESS &&
         links.front().link_type == HSA_AMD_LINK_INFO_TYPE_PCIE;
}

} // namespace

const Backend backend = Backend::hip;
// Pinned memory outlives the reset of one GPU among several.
const MemoryKind anchor_kind = MemoryKind::plain;
const bool needs_event_to_see_peers = true;
const bool may_leak_exports = true;
const bool event_queries_spoil_captures = true;
// The streams of each priority share four.
const bool has_few_queues = true;

hipStreamCaptureMode exchange_capture_mode(hipStreamCaptureMode mode) {
  static_cast<void>(hipThreadExchangeStreamCaptureMode(&mode));
  return mode;
}

Scope::Scope(const Place &place) : had_error_(hipPeekAtLastError() != hipSuccess) {
  switched_ = hipGetDevice(&previous_.ordinal) == hipSuccess &&
              previous_.ordinal != place.ordinal && hipSetDevice(place.ordinal) == hipSuccess;
}

Scope::~Scope() {
  exchange_capture_mode(capture_mode_);
  if (switched_) {
    static_cast<void>(hipSetDevice(previous_.ordinal));
  }
  forget_own_error(had_error_);
}

// A thread that has chosen no GPU is told that it has GPU 0.
Location current(hipStream_t stream) {
  if (stream != nullptr && stream != hipStreamPerThread) {
    return {.ordinal = hipGetStreamDeviceId(stream)};
  }
  Location place;
  GPUCCL_HIP(hipGetDevice, &place.ordinal);
  place.on_any_gpu = place.ordinal == 0;
  return place;
}

Place resolve(Place place) { return place; }

Location describe(const void *address) {
  if (!runtime_started()) {
    return {};
  }
  const Attributes attributes(address);
  if (attributes.allocation == 0 || attributes.foreign()) {
    return describe_foreign(address);
  }
  Location location{.ordinal = static_cast<int>(attributes.ordinal),
                    .allocation = attributes.allocation,
                    .base = static_cast<char *>(attributes.base),
                    .bytes = attributes.bytes,
                    .pinned = !attributes.on_device(),
                    .on_any_gpu = !attributes.on_device() || attributes.managed != 0};
  // HIP says that every __device__ variable is on GPU 0.
  if (location.ordinal == 0 && !location.on_any_gpu) {
    const hsa_amd_pointer_info_t info = hsa_pointer(address);
    location.ordinal = is_on_gpu(info) ? ordinal_of(info.agentOwner) : 0;
  }
  return location;
}

// HIP cannot tell mapped virtual memory from plain memory, and exporting the first is fatal.
bool is_plain_allocation(const Location &location) {
  const hsa_amd_pointer_info_t info = hsa_pointer(location.base);
  const Attributes attributes(location.base);
  return info.type == HSA_EXT_POINTER_TYPE_HSA && info.agentBaseAddress == location.base &&
         attributes.managed == 0 && !attributes.foreign();
}

// The others cannot write back and drop their L2 cache in a kernel, and need a flush of the HDP.
bool is_coherent(const void *own) {
  const auto name = fact_of<std::array<char, 64>>(hsa_pointer(own).agentOwner, HSA_AGENT_INFO_NAME);
  const std::string_view architecture = name.data();
  return architecture == "gfx90a" || architecture.starts_with("gfx94") ||
         architecture.starts_with("gfx95");
}

// The driver's list has every GPU, whatever ROCR_VISIBLE_DEVICES hides.
uint64_t hive_of(const void *own) {
  const hsa_agent_t gpu = hsa_pointer(own).agentOwner;
  std::error_code error;
  for (const auto &node :
       std::filesystem::directory_iterator("/sys/class/kfd/kfd/topology/nodes", error)) {
    std::map<std::string, uint64_t> properties;
    std::ifstream file(node.path() / "properties");
    for (std::string name; file >> name;) {
      file >> properties[name];
    }
    if (properties["location_id"] == fact_of<uint32_t>(gpu, HSA_AMD_AGENT_INFO_BDFID) &&
        properties["domain"] == fact_of<uint32_t>(gpu, HSA_AMD_AGENT_INFO_DOMAIN)) {
      return properties["hive_id"];
    }
  }
  return 0;
}

// Peers' accesses probe a GPU's L2 cache only on xGMI, so over PCIe only memory that bypasses it
// will do. A GPU that is hidden has no agent.
const char *why_incoherent(const void *own, const void *mapping, bool in_one_hive, bool uncached) {
  const hsa_agent_t gpu = hsa_pointer(own).agentOwner;
  const hsa_agent_t peer = hsa_pointer(mapping).agentOwner;
  if (gpu.handle == peer.handle) {
    return nullptr;
  }
  if (!is_coherent(own)) {
    return "this GPU's cache is not coherent with other GPUs' memory";
  }
  if (uncached) {
    return nullptr;
  }
  if (peer.handle == 0) {
    return in_one_hive ? nullptr : "a hidden GPU is not known to be on xGMI with this one";
  }
  return over_pcie(gpu, peer) ? "the caches of AMD GPUs are not coherent over PCIe" : nullptr;
}

void describe_link(int from, int to, Wiring::Neighbour &neighbour) {
  const bool had_error = hipPeekAtLastError() != hipSuccess;
  uint32_t type = 0;
  uint32_t hops = 1;
  neighbour.linked = hipExtGetLinkTypeAndHopCount(from, to, &type, &hops) == hipSuccess &&
                     type == HSA_AMD_LINK_INFO_TYPE_XGMI;
  neighbour.hops = static_cast<uint8_t>(hops);
  forget_own_error(had_error);
}

void complete(int ordinal, Wiring &wiring) {
  hipDeviceProp_t properties{};
  GPUCCL_HIP(hipGetDeviceProperties, &properties, ordinal);
  const std::string_view name = properties.gcnArchName; // Features follow it, after colons.
  name.substr(0, name.find(':')).copy(wiring.architecture.data(), wiring.architecture.size() - 1);
}

// Cards without a serial number all have one UUID, and before HIP 6.2 the partitions of one card
// have one bus id too. The driver's id tells those apart, and HSA has had it since before the
// MI300.
uint64_t identity(int ordinal, const void *own) {
  constexpr int driver_uid = 0xA112;
  std::array<char, 32> bus{};
  GPUCCL_HIP(hipDeviceGetPCIBusId, bus.data(), bus.size(), ordinal);
  hipUUID uuid{};
  GPUCCL_HIP(hipDeviceGetUuid, &uuid, ordinal);
  return std::hash<std::string>{}(bus.data() + std::string(uuid.bytes, sizeof uuid.bytes)) ^
         fact_of<uint32_t>(hsa_pointer(own).agentOwner, driver_uid);
}

size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  GPUCCL_HIP(hipMemGetInfo, &free, &total);
  return free;
}

const char *const queues_variable = "GPU_MAX_HW_QUEUES";

bool time_sliced(int /*ordinal*/) { return false; }

bool orders_nic_writes(int /*ordinal*/) { return false; }

hipStream_t make_own_stream(Priority priority) {
  hipStream_t stream = nullptr;
  int lowest = 0;
  int highest = 0;
  GPUCCL_HIP(hipDeviceGetStreamPriorityRange, &lowest, &highest);
  GPUCCL_HIP(hipStreamCreateWithPriority, &stream, hipStreamNonBlocking,
             priority == Priority::highest ? highest : lowest);
  return stream;
}

bool crowds_highest_priority(hipStream_t stream) {
  int priority = 0;
  if (stream != nullptr && stream != hipStreamPerThread) {
    GPUCCL_HIP(hipStreamGetPriority, stream, &priority);
  }
  return priority < 0;
}

// A query enqueues a marker if the stream's last work has none. Under this name the default stream
// does not also come to wait for the blocking streams.
void close_default_streams_work() {
#ifdef hipStreamLegacy
  is_done(hipStreamQuery(hipStreamLegacy), "the default stream's work");
#endif
}

void *allocate_coherent(size_t bytes) {
#ifdef hipDeviceMallocUncached
  constexpr unsigned flags = hipDeviceMallocUncached;
#else
  constexpr unsigned flags = hipDeviceMallocFinegrained;
#endif
  void *memory = nullptr;
  GPUCCL_HIP(hipExtMallocWithFlags, &memory, bytes, flags);
  if (memory == nullptr) {
    throw DeviceError("this GPU has no fine-grained memory");
  }
  return memory;
}

// ROCm has this export from version 5.6. Before that, only its peer-memory driver serves.
NicView show_to_nic(char *base, size_t bytes) {
  using Export = hsa_status_t(const void *, size_t, int *, uint64_t *);
  Dl_info library{};
  dladdr(reinterpret_cast<void *>(&hsa_system_get_info), &library);
  static auto *const export_dmabuf = reinterpret_cast<Export *>(
      dlsym(dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD), "hsa_amd_portable_export_dmabuf"));
  NicView view{base};
  if (export_dmabuf != nullptr &&
      export_dmabuf(base, bytes, &view.dmabuf, &view.dmabuf_offset) != HSA_STATUS_SUCCESS) {
    view.dmabuf = -1;
  }
  return view;
}

void *load_kernel(const void *entry) {
  hipFuncAttributes attributes{};
  GPUCCL_HIP(hipFuncGetAttributes, &attributes, entry);
  return const_cast<void *>(entry);
}

bool has_launch_attributes(const void * /*entry*/) { return false; }

void launch(const Launch &launch, void **arguments, hipStream_t stream) {
  GPUCCL_HIP(
      hipLaunchKernel, launch.kernel,
      dim3(std::min(launch.blocks, most_row_blocks), divide_up(launch.blocks, most_row_blocks)),
      dim3(launch.threads), arguments, 0, stream);
}

// HIP 5.2 fails when asked about the default stream.
bool may_be_captured(hipStream_t stream) { return stream != nullptr; }

// A handle is used again only after hipStreamDestroy, which waits for the stream.
uint64_t stream_id(hipStream_t stream) {
  return stream == hipStreamPerThread ? 0 : reinterpret_cast<uint64_t>(stream) + 1;
}

void keep_in_graph([[maybe_unused]] hipStream_t stream, std::shared_ptr<void> token) {
#if HIP_VERSION >= 50300000
  hipStreamCaptureStatus status{};
  hipGraph_t graph = nullptr;
  hipUserObject_t object = nullptr;
  GPUCCL_HIP(hipStreamGetCaptureInfo_v2, stream, &status, nullptr, &graph, nullptr, nullptr);
  GPUCCL_HIP(
      hipUserObjectCreate, &object, new std::shared_ptr<void>(std::move(token)),
      [](void *kept) { delete static_cast<std::shared_ptr<void> *>(kept); }, 1,
      hipUserObjectNoDestructorSync);
  GPUCCL_HIP(hipGraphRetainUserObject, graph, object, 1, hipGraphUserObjectMove);
#else
  // Nothing tells of a graph's end.
  static std::mutex mutex;
  static std::vector<std::shared_ptr<void>> kept;
  const std::lock_guard lock(mutex);
  kept.push_back(std::move(token));
#endif
}

void write_in_order(hipStream_t stream, uint64_t *word, uint64_t value) {
  GPUCCL_HIP(hipStreamWriteValue64, stream, word, value, 0);
}

void wait_in_order(hipStream_t stream, uint64_t *word, uint64_t value) {
  GPUCCL_HIP(hipStreamWaitValue64, stream, word, value, hipStreamWaitValueGte, UINT64_MAX);
}

uint64_t begin_range(const char *name) { return roctx::begin_range(name); }
void end_range(uint64_t range) { roctx::end_range(range); }

} // namespace gpuccl::hip::vendor
