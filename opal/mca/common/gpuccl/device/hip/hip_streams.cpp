#include "device/hip/hip_streams.hpp"

#include "kernels/protocols/signal.hpp"

#include <algorithm>
#include <mutex>
#include <span>
#include <vector>

namespace gpuccl::hip {
namespace {

using vendor::Place;
using vendor::Scope;

/// As in a StreamState. Needs a Scope.
uint64_t capture_of(Stream stream) {
  hipStreamCaptureStatus status{};
  unsigned long long capture = 0;
  if (vendor::may_be_captured(handle_of(stream))) {
    GPUCCL_HIP(hipStreamGetCaptureInfo, handle_of(stream), &status, &capture);
  }
  return status == hipStreamCaptureStatusNone ? 0 : capture + 1;
}

class HipEvent final : public StreamEvent {
public:
  /// Where events must not be asked after, streams write to that word of pinned memory instead.
  HipEvent(const Device &device, const Place &place, std::shared_ptr<uint64_t> word)
      : event_(nullptr, {&device, place}), word_(std::move(word)),
        recorded_(word_ != nullptr ? acquire(word_.get()) : 0) {
    const Scope scope(place);
    hipEvent_t event = nullptr;
    GPUCCL_HIP(hipEventCreateWithFlags, &event, hipEventDisableTiming);
    event_.reset(event);
  }

  void record(Stream stream) override {
    const Scope scope(event_.get_deleter().place);
    // First, so that the writes of streams that wait for each other come in order.
    if (word_ != nullptr && capture_of(stream) == 0) {
      vendor::write_in_order(handle_of(stream), word_.get(), ++recorded_);
    }
    GPUCCL_HIP(hipEventRecord, event_.get(), handle_of(stream));
  }
  void hold(Stream stream) override {
    const Scope scope(event_.get_deleter().place);
    const hipError_t status = hipStreamWaitEvent(handle_of(stream), event_.get(), 0);
    // HIP refuses an event from before a capture that its stream has begun since.
    if (status == hipErrorStreamCaptureIsolation && word_ != nullptr && capture_of(stream) == 0) {
      return vendor::wait_in_order(handle_of(stream), word_.get(), recorded_);
    }
    check(status, "hipStreamWaitEvent");
  }
  bool passed() override {
    if (word_ != nullptr) {
      return acquire(word_.get()) >= recorded_;
    }
    const Scope scope(event_.get_deleter().place);
    return is_done(hipEventQuery(event_.get()), "a stream's work");
  }

private:
  Owned<hipEvent_t, hipEventDestroy> event_;
  std::shared_ptr<uint64_t> word_;
  uint64_t recorded_;
};

class HipStopwatch final : public Stopwatch {
public:
  HipStopwatch(Device &device, const Place &place)
      : device_(device), place_(place), start_(make_event()), stop_(make_event()) {}

  void start(Stream stream) override { record(start_, stream); }
  void stop(Stream stream) override { record(stop_, stream); }
  std::chrono::nanoseconds elapsed() override {
    float milliseconds = 0;
    if (device_.alive()) {
      const Scope scope(place_);
      static_cast<void>(hipEventElapsedTime(&milliseconds, start_.get(), stop_.get()));
    }
    return std::chrono::nanoseconds(static_cast<int64_t>(milliseconds * 1e6));
  }

private:
  using Event = Owned<hipEvent_t, hipEventDestroy>;

  Event make_event() {
    const Scope scope(place_);
    hipEvent_t event = nullptr;
    GPUCCL_HIP(hipEventCreateWithFlags, &event, 0);
    return {event, {&device_, place_}};
  }
  void record(const Event &event, Stream stream) {
    const Scope scope(place_);
    GPUCCL_HIP(hipEventRecord, event.get(), handle_of(stream));
  }

  Device &device_;
  Place place_;
  Event start_;
  Event stop_;
};

class HipStreams final : public Streams {
public:
  HipStreams(Device &device, const Place &place, const ProgramKernels &kernels,
             std::array<OwnStream *, 2> own)
      : device_(device), place_(place), kernels_(kernels), own_(own) {}

  HipStreams(const HipStreams &) = delete;
  HipStreams &operator=(const HipStreams &) = delete;
  ~HipStreams() override {
    for (char *page : pages_) {
      device_.deallocate(page, MemoryKind::pinned);
    }
  }

  StreamState state_of(Stream stream) override {
    const Scope scope(place_);
    const uint64_t capture = capture_of(stream);
    return {capture == 0 ? vendor::stream_id(handle_of(stream)) : 0, capture};
  }
  bool is_blocking(Stream stream) override {
    const Scope scope(place_);
    unsigned flags = 0;
    if (handle_of(stream) != nullptr) {
      GPUCCL_HIP(hipStreamGetFlags, handle_of(stream), &flags);
    }
    return (flags & hipStreamNonBlocking) == 0;
  }
  uint64_t default_hardware_queue() override {
    const uint64_t *const name = default_queue_;
    return name != nullptr ? acquire(name) : 0;
  }
  bool reaches(const void *host) override {
    const Scope scope(place_);
    void *address = nullptr;
    return hipHostGetDevicePointer(&address, const_cast<void *>(host), 0) == hipSuccess &&
           address == host;
  }
  std::unique_ptr<StreamEvent> make_event() override {
    return std::make_unique<HipEvent>(device_, place_,
                                      vendor::event_queries_spoil_captures ? take_word() : nullptr);
  }
  std::unique_ptr<Stopwatch> make_stopwatch() override {
    return std::make_unique<HipStopwatch>(device_, place_);
  }
  void launch(Stream stream, const stream::Program &program) override {
    const Scope scope(place_);
    Completion unreported{};
    std::array<void *, 2> arguments{const_cast<stream::Program *>(&program), &unreported};
    vendor::Launch launch = kernels_.choose(program);
    launch.starts_early = kernels_.has_launch_attributes;
    if (vendor::has_few_queues) {
      make_room_on(handle_of(stream));
    }
    vendor::launch(launch, arguments.data(), handle_of(stream));
  }
  void launch(Stream stream, const Batch &batch) override {
    const Scope scope(place_);
    Completion unreported{};
    std::array<void *, 2> arguments{const_cast<Batch *>(&batch), &unreported};
    vendor::launch({kernels_.copier, batch.blocks(), block_threads}, arguments.data(),
                   handle_of(stream));
  }
  void launch(Stream stream, const Scaling &scaling) override {
    const Scope scope(place_);
    void *argument = const_cast<Scaling *>(&scaling);
    vendor::launch({kernels_.scaler, scaling.blocks(), wide_block_threads}, &argument,
                   handle_of(stream));
  }
  void keep_in_graph(Stream stream, std::shared_ptr<void> token) override {
    const Scope scope(place_);
    vendor::keep_in_graph(handle_of(stream), std::move(token));
  }

  void wait_for_all() override {
    const Scope scope(place_);
    check(hipDeviceSynchronize(), "the GPU's work");
  }

private:
  /// Before a kernel that may wait, and so hold up every stream that shares its hardware queue.
  void make_room_on(hipStream_t stream) {
    std::call_once(probed_, [&] { probe_default_queue(); });
    if (vendor::crowds_highest_priority(stream)) {
      std::call_once(stepped_aside_, [&] { std::ranges::for_each(own_, &OwnStream::step_aside); });
    }
    vendor::close_default_streams_work();
  }
  void probe_default_queue() {
    if (vendor::default_stream_is_barred()) {
      return;
    }
    probe_word_ = take_word();
    uint64_t *name = probe_word_.get();
    void *argument = &name;
    *name = 0;
    vendor::launch({kernels_.queue_probe, 1, 1}, &argument, nullptr);
    default_queue_ = name;
  }

  /// They come a page at a time, and stay, since freeing one would wait for the GPU.
  std::shared_ptr<uint64_t> take_word() {
    constexpr size_t words_per_page = page_bytes / sizeof(uint64_t);
    const std::lock_guard lock(mutex_);
    if (spare_words_.empty()) {
      auto *page = reinterpret_cast<uint64_t *>(
          pages_.emplace_back(device_.allocate(page_bytes, MemoryKind::pinned)));
      for (uint64_t &word : std::span(page, words_per_page)) {
        spare_words_.push_back(&(word = 0));
      }
    }
    uint64_t *const word = spare_words_.back();
    spare_words_.pop_back();
    return {word, [this](uint64_t *used) {
              const std::lock_guard held(mutex_);
              spare_words_.push_back(used);
            }};
  }

  Device &device_;
  Place place_;
  const ProgramKernels &kernels_;
  std::mutex mutex_;
  std::vector<char *> pages_;
  std::vector<uint64_t *> spare_words_;
  std::array<OwnStream *, 2> own_;
  std::once_flag stepped_aside_;
  std::once_flag probed_;
  std::shared_ptr<uint64_t> probe_word_;
  std::atomic<const uint64_t *> default_queue_ = nullptr;
};

} // namespace

std::unique_ptr<Streams> make_streams(Device &device, const Place &place,
                                      const ProgramKernels &kernels,
                                      std::array<OwnStream *, 2> own) {
  return std::make_unique<HipStreams>(device, place, kernels, own);
}

} // namespace gpuccl::hip
