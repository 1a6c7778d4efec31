// The entry point of the GPU plug-in.
#include "device/hip/hip_device.hpp"

#include <algorithm>
#include <cctype>

namespace gpuccl::hip {
namespace {

BusId bus_id_of(int ordinal) {
  BusId id{};
  GPUCCL_HIP(hipDeviceGetPCIBusId, id.data(), id.size() - 1, ordinal);
  std::ranges::transform(id, id.begin(), [](char letter) { return std::toupper(letter); });
  return id;
}

hipStreamCaptureMode exchange_mode(hipStreamCaptureMode mode) {
  static_cast<void>(hipThreadExchangeStreamCaptureMode(&mode));
  return mode;
}

class HipRuntime final : public Runtime {
public:
  [[nodiscard]] Backend backend() const override { return vendor::backend; }

  int device_count() override {
    int count = 0;
    return hipGetDeviceCount(&count) == hipSuccess ? count : 0;
  }

  Wiring wiring(int ordinal) override {
    Wiring wiring;
    wiring.bus_id = bus_id_of(ordinal);
    for (int other = 0, count = device_count(); other < count; ++other) {
      if (auto *neighbour = other != ordinal ? wiring.neighbour(bus_id_of(other)) : nullptr) {
        int access = 0;
        GPUCCL_HIP(hipDeviceCanAccessPeer, &access, ordinal, other);
        neighbour->peer_access = access != 0;
        vendor::describe_link(ordinal, other, *neighbour);
      }
    }
    vendor::complete(ordinal, wiring);
    return wiring;
  }

  Location locate(const void *address) override {
    vendor::Pointer pointer = vendor::describe(address);
    pointer.location.runtime = this;
    return pointer.on_device ? pointer.location : Location{};
  }

  Location current() override {
    const vendor::Place place = vendor::current();
    return {.runtime = this, .ordinal = place.ordinal, .context = place.context};
  }

  void make_current(int ordinal) override { GPUCCL_HIP(hipSetDevice, ordinal); }

  std::unique_ptr<Device> open(int ordinal, void *context) override {
    return open_device(*this, vendor::resolve({ordinal, context}));
  }

  void copy(const Location &location, const StridedCopy &copy) override {
    const vendor::Scope scope(vendor::resolve({location.ordinal, location.context}));
    if (copy.rows == 1) {
      GPUCCL_HIP(hipMemcpyAsync, copy.to, copy.from, copy.bytes, hipMemcpyDefault, nullptr);
    } else {
      GPUCCL_HIP(hipMemcpy2DAsync, copy.to, copy.stride, copy.from, copy.stride, copy.bytes,
                 copy.rows, hipMemcpyDefault, nullptr);
    }
    GPUCCL_HIP(hipStreamSynchronize, nullptr);
  }

  int allow_all_calls() override { return exchange_mode(hipStreamCaptureModeRelaxed); }
  void restore_calls(int before) override {
    exchange_mode(static_cast<hipStreamCaptureMode>(before));
  }
  uint64_t begin_range(const char *name) override { return vendor::begin_range(name); }
  void end_range(uint64_t range) override { vendor::end_range(range); }
};

} // namespace
} // namespace gpuccl::hip

extern "C" __attribute__((visibility("default"))) gpuccl::Runtime *gpuccl_runtime() {
  // Never destroyed: a program may call MPI from an exit handler.
  static auto *const runtime = new gpuccl::hip::HipRuntime;
  return runtime;
}
