#include "device/hip/vendor.hpp"
#include "device/roctx.hpp"

#include <dlfcn.h>
#include <functional>
#include <hsa/hsa_ext_amd.h>
#include <mutex>
#include <vector>

namespace gpuccl::hip::vendor {
namespace {

/// The program shares this runtime, so an error of ours must not stay behind as its last error.
void forget_own_error(bool had_error) {
  if (!had_error) {
    static_cast<void>(hipGetLastError());
  }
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

/// HIP writes 32 bits of some attributes and 8 of others, so each goes into a zeroed word.
struct Attributes {
  uint64_t type = 0;
  uint64_t managed = 0;
  uint64_t ordinal = 0;
  uint64_t allocation = 0;

  explicit Attributes(const void *address) {
    std::array names{HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, HIP_POINTER_ATTRIBUTE_IS_MANAGED,
                     HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, HIP_POINTER_ATTRIBUTE_BUFFER_ID};
    std::array<void *, names.size()> values{&type, &managed, &ordinal, &allocation};
    static_cast<void>(hipDrvPointerGetAttributes(names.size(), names.data(), values.data(),
                                                 const_cast<void *>(address)));
  }
};

} // namespace

const Backend backend = Backend::hip;

Scope::Scope(const Place &place) : had_error_(hipPeekAtLastError() != hipSuccess) {
  switched_ = hipGetDevice(&previous_.ordinal) == hipSuccess &&
              previous_.ordinal != place.ordinal && hipSetDevice(place.ordinal) == hipSuccess;
}

Scope::~Scope() {
  if (switched_) {
    static_cast<void>(hipSetDevice(previous_.ordinal));
  }
  forget_own_error(had_error_);
}

Place current() {
  Place place{};
  GPUCCL_HIP(hipGetDevice, &place.ordinal);
  return place;
}

Place resolve(Place place) { return place; }

Pointer describe(const void *address) {
  if (!runtime_started()) {
    return {};
  }
  const bool had_error = hipPeekAtLastError() != hipSuccess;
  const Attributes attributes(address);
  Pointer pointer;
  Location &location = pointer.location;
  location.allocation = attributes.allocation;
  location.ordinal = static_cast<int>(attributes.ordinal);
  pointer.on_device = attributes.type == hipMemoryTypeDevice || attributes.managed != 0;
  if (pointer.on_device) {
    // The range attribute is cut to 32 bits.
    hipDeviceptr_t base = nullptr;
    if (hipMemGetAddressRange(&base, &location.bytes, const_cast<void *>(address)) == hipSuccess) {
      location.base = static_cast<char *>(base);
    }
  }
  forget_own_error(had_error);
  return pointer;
}

// HIP cannot tell mapped virtual memory from plain memory, and exporting the first is fatal.
bool is_plain_allocation(const Location &location) {
  return hsa_pointer(location.base).type == HSA_EXT_POINTER_TYPE_HSA &&
         Attributes(location.base).managed == 0;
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

// With the bus id, since cards without a serial number all have one UUID.
uint64_t identity(int ordinal) {
  std::array<char, 32> bus{};
  GPUCCL_HIP(hipDeviceGetPCIBusId, bus.data(), bus.size(), ordinal);
  hipUUID uuid{};
  GPUCCL_HIP(hipDeviceGetUuid, &uuid, ordinal);
  return std::hash<std::string>{}(bus.data() + std::string(uuid.bytes, sizeof uuid.bytes));
}

bool time_sliced(int /*ordinal*/) { return false; }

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

void launch(void *kernel, unsigned blocks, unsigned threads, void **arguments, hipStream_t stream) {
  GPUCCL_HIP(hipLaunchKernel, kernel, dim3(blocks), dim3(threads), arguments, 0, stream);
}

bool can_start_early(const void * /*entry*/) { return false; }

void launch_early(void *kernel, unsigned blocks, unsigned threads, void **arguments,
                  hipStream_t stream) {
  launch(kernel, blocks, threads, arguments, stream);
}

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

uint64_t begin_range(const char *name) { return roctx::begin_range(name); }
void end_range(uint64_t range) { roctx::end_range(range); }

} // namespace gpuccl::hip::vendor
