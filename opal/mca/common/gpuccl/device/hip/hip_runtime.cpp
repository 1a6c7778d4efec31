// The entry point of the GPU plug-in.
#include "device/hip/hip_device.hpp"
#include "device/hip/stream_copies.hpp"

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

vendor::Place place_of(const Location &location) {
  return vendor::resolve({location.ordinal, location.context});
}

using OwnedStream =
    std::unique_ptr<std::remove_pointer_t<hipStream_t>, hipError_t (*)(hipStream_t)>;

/// The default stream, or one that stands in for it. Needs a Scope.
OwnedStream default_stream() {
  hipStream_t stream = nullptr;
  if (vendor::default_stream_is_barred()) {
    GPUCCL_HIP(hipStreamCreateWithFlags, &stream, hipStreamDefault);
  }
  return {stream, hipStreamDestroy};
}

class EventMark final : public StreamMark {
public:
  explicit EventMark(const vendor::Place &place) : place_(place) {}
  EventMark(const EventMark &) = delete;
  EventMark &operator=(const EventMark &) = delete;
  ~EventMark() override {
    const vendor::Scope scope(place_);
    static_cast<void>(hipEventDestroy(event_));
    stream_.reset();
  }

  void renew() override {
    const vendor::Scope scope(place_);
    stream_ = default_stream();
    if (event_ == nullptr) {
      GPUCCL_HIP(hipEventCreateWithFlags, &event_, hipEventDisableTiming);
    }
    GPUCCL_HIP(hipEventRecord, event_, stream_.get());
  }
  bool passed() override {
    const vendor::Scope scope(place_);
    return is_done(hipEventQuery(event_), "the default stream's work");
  }

private:
  vendor::Place place_;
  OwnedStream stream_{nullptr, hipStreamDestroy};
  hipEvent_t event_ = nullptr;
};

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
    Location location = vendor::describe(address);
    location.runtime = location.allocation != 0 ? this : nullptr;
    return location;
  }

  Location current(Stream stream) override {
    Location place = vendor::current(handle_of(stream));
    place.runtime = this;
    return place;
  }

  void make_current(int ordinal) override { GPUCCL_HIP(hipSetDevice, ordinal); }

  std::unique_ptr<Device> open(int ordinal, void *context) override {
    return open_device(*this, vendor::resolve({ordinal, context}));
  }

  void copy(const Location &location, const StridedCopy &copy) override {
    const vendor::Scope scope(place_of(location));
    const OwnedStream stream = default_stream();
    enqueue_copy(stream.get(), copy);
    GPUCCL_HIP(hipStreamSynchronize, stream.get());
  }

  bool default_stream_idle(const Location &place) override {
    const vendor::Scope scope(place_of(place));
    return !vendor::default_stream_is_barred() &&
           is_done(hipStreamQuery(nullptr), "the default stream's work");
  }
  std::unique_ptr<StreamMark> mark_default_stream(const Location &place) override {
    auto mark = std::make_unique<EventMark>(place_of(place));
    mark->renew();
    return mark;
  }

  int allow_all_calls() override {
    return vendor::exchange_capture_mode(hipStreamCaptureModeRelaxed);
  }
  void restore_calls(int before) override {
    vendor::exchange_capture_mode(static_cast<hipStreamCaptureMode>(before));
  }
  uint64_t begin_range(const char *name) override { return vendor::begin_range(name); }
  void end_range(uint64_t range) override { vendor::end_range(range); }
};

} // namespace
} // namespace gpuccl::hip

// The linker sends the plug-in's exit handlers here. They would unload its kernels before those of
// the program's handlers that are older, and which may still call MPI.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __wrap___cxa_atexit(void (* /*handler*/)(void *), void * /*argument*/,
                                   void * /*library*/) {
  return 0;
}

extern "C" __attribute__((visibility("default"))) gpuccl::Runtime *gpuccl_runtime() {
  // Never destroyed: a program may call MPI from an exit handler.
  static auto *const runtime = new gpuccl::hip::HipRuntime;
  return runtime;
}
