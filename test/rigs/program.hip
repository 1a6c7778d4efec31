#include "test/rigs/program.hpp"

#include "device/hip/hip.hpp"
#include "test/scale.hpp"

#include <algorithm>
#include <vector>

#if defined(__CUDACC__)
#include <cuda.h>
#define hipPointerAttribute_t cudaPointerAttributes
#define hipPointerGetAttributes cudaPointerGetAttributes
#define hipDeviceReset cudaDeviceReset
#define hipGetDevice cudaGetDevice
#define hipGetLastError cudaGetLastError
#define hipSetDevice cudaSetDevice
#define hipGraphGetNodes cudaGraphGetNodes
#define hipGraphNodeGetType cudaGraphNodeGetType
#define hipGraphNodeType cudaGraphNodeType
#define hipGraphNodeTypeKernel cudaGraphNodeTypeKernel
#define hipGraphNode_t cudaGraphNode_t
#else
#include <hip/hip_runtime.h>
#endif

namespace rig {
namespace {

__global__ void copy_late(const char *from, char *to, size_t bytes, long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
  for (size_t i = threadIdx.x; i < bytes; i += blockDim.x) {
    to[i] = from[i];
  }
}

__global__ void stay_until_told(volatile Stay *flags, long long cycles) {
  flags->running = 1;
  for (const long long start = clock64(); flags->leave == 0 && clock64() - start < cycles;) {
  }
  flags->gave_up = flags->leave == 0;
}

__global__ void add_word(const unsigned long long *term, unsigned long long *total) {
  *total += *term;
}

class GpuProgram final : public Program {
public:
  void use_gpu_of(const void *address) override {
    hipPointerAttribute_t attributes{};
    GPUCCL_HIP(hipPointerGetAttributes, &attributes, address);
    GPUCCL_HIP(hipSetDevice, attributes.device);
  }
  std::shared_ptr<void> make_stream() override {
    hipStream_t stream = nullptr;
    GPUCCL_HIP(hipStreamCreateWithFlags, &stream, hipStreamNonBlocking);
    return {stream, hipStreamDestroy};
  }
  void slow_copy(const char *from, char *to, size_t bytes, int milliseconds,
                 void *stream) override {
    copy_late<<<1, 256, 0, static_cast<hipStream_t>(stream)>>>(from, to, bytes,
                                                               milliseconds * 1500000LL);
  }
  void stay(Stay *flags, void *stream) override {
    stay_until_told<<<1, 1, 0, static_cast<hipStream_t>(stream)>>>(
        flags, static_cast<long long>(8e9 / test_scale()));
  }
  void add(const unsigned long long *term, unsigned long long *total, void *stream) override {
    add_word<<<1, 1, 0, static_cast<hipStream_t>(stream)>>>(term, total);
  }
  void read_unordered(const char *from, char *to, size_t bytes) override {
    hipStream_t stream = nullptr;
    GPUCCL_HIP(hipStreamCreateWithFlags, &stream, hipStreamNonBlocking);
    GPUCCL_HIP(hipMemcpyAsync, to, from, bytes, hipMemcpyDefault, stream);
    GPUCCL_HIP(hipStreamSynchronize, stream);
    GPUCCL_HIP(hipStreamDestroy, stream);
  }
  bool has_only_kernels(void *graph) override {
    size_t count = 0;
    gpuccl::hip::check(hipGraphGetNodes(static_cast<hipGraph_t>(graph), nullptr, &count), "nodes");
    std::vector<hipGraphNode_t> nodes(count);
    gpuccl::hip::check(hipGraphGetNodes(static_cast<hipGraph_t>(graph), nodes.data(), &count),
                       "nodes");
    return std::all_of(nodes.begin(), nodes.end(), [](hipGraphNode_t node) {
      hipGraphNodeType type{};
      return hipGraphNodeGetType(node, &type) == hipSuccess && type == hipGraphNodeTypeKernel;
    });
  }
  int take_last_error() override { return hipGetLastError(); }
  int current_device() override {
    int device = -1;
    GPUCCL_HIP(hipGetDevice, &device);
    return device;
  }
  void reset_device() override { gpuccl::hip::check(hipDeviceReset(), "reset"); }

#if defined(__CUDACC__)
  bool has_context() override {
    int count = 0;
    int any = 0;
    check(cuInit(0));
    check(cuDeviceGetCount(&count));
    for (int device = 0; device < count && any == 0; ++device) {
      unsigned flags = 0;
      check(cuDevicePrimaryCtxGetState(device, &flags, &any));
    }
    return any != 0;
  }
  char *map_chunks(size_t bytes) override {
    CUdeviceptr range = 0;
    check(cuMemAddressReserve(&range, whole_chunks(bytes), 0, 0, 0));
    for (size_t at = 0; at < bytes; at += chunk) {
      map_chunk(range + at);
    }
    return reinterpret_cast<char *>(range);
  }
  void remap_chunk(char *range) override {
    check(cuMemUnmap(reinterpret_cast<CUdeviceptr>(range) + chunk, chunk));
    map_chunk(reinterpret_cast<CUdeviceptr>(range) + chunk);
  }
  void unmap_chunks(char *range, size_t bytes) override {
    check(cuMemUnmap(reinterpret_cast<CUdeviceptr>(range), whole_chunks(bytes)));
    check(cuMemAddressFree(reinterpret_cast<CUdeviceptr>(range), whole_chunks(bytes)));
  }

private:
  static constexpr size_t chunk = 2 << 20;
  static size_t whole_chunks(size_t bytes) { return gpuccl::round_up(bytes, chunk); }
  static void check(CUresult status) {
    if (status != CUDA_SUCCESS) {
      throw std::runtime_error("CUDA driver error " + std::to_string(status));
    }
  }
  void map_chunk(CUdeviceptr address) {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, current_device()};
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle handle = 0;
    check(cuMemCreate(&handle, chunk, &properties, 0));
    check(cuMemMap(address, chunk, 0, handle, 0));
    check(cuMemRelease(handle));
    check(cuMemSetAccess(address, chunk, &access, 1));
  }
#else
  bool has_context() override { return false; } // HIP has no contexts.
  char *map_chunks(size_t) override { return nullptr; }
  void remap_chunk(char *) override {}
  void unmap_chunks(char *, size_t) override {}
#endif
};

} // namespace
} // namespace rig

extern "C" __attribute__((visibility("default"))) rig::Program *rig_program() {
  return new rig::GpuProgram;
}
