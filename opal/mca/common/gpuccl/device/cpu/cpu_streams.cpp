#include "device/cpu/cpu_streams.hpp"

#include "device/cpu/cpu_kernels.hpp"
#include "device/cpu/cpu_programs.hpp"
#include "device/cpu/cpu_runtime.hpp"
#include "device/cpu/cpu_stream.hpp"

#include <cstring>
#include <future>

namespace gpuccl::cpu {
namespace {

class CpuEvent final : public StreamEvent {
public:
  void record(Stream stream) override {
    WorkStream &recorded = WorkStream::of(stream);
    capture_ = recorded.capture();
    if (recorded.capture() == nullptr) {
      auto promise = std::make_shared<std::promise<void>>();
      reached_ = promise->get_future();
      recorded.add([promise] { promise->set_value(); });
    }
  }
  void hold(Stream stream) override {
    if (std::shared_ptr<Capture> capture = open_capture()) {
      WorkStream::of(stream).join(std::move(capture));
    } else {
      WorkStream::of(stream).spoil_capture("a wait for an event from outside it");
      WorkStream::of(stream).add([reached = reached_] { reached.wait(); });
    }
  }
  bool passed() override {
    if (const std::shared_ptr<Capture> capture = open_capture()) {
      capture->spoiled_by = "a query of one of its events";
      return false;
    }
    return reached_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

private:
  [[nodiscard]] std::shared_ptr<Capture> open_capture() const {
    const std::shared_ptr<Capture> capture = capture_.lock();
    return capture != nullptr && !capture->ended ? capture : nullptr;
  }

  std::weak_ptr<Capture> capture_;
  std::shared_future<void> reached_;
};

class CpuStopwatch final : public Stopwatch {
public:
  void start(Stream stream) override {
    WorkStream::of(stream).add([times = times_] { times->start = Clock::now(); });
  }
  void stop(Stream stream) override {
    WorkStream::of(stream).add([times = times_] { times->elapsed = Clock::now() - times->start; });
  }
  std::chrono::nanoseconds elapsed() override { return times_->elapsed; }

private:
  using Clock = std::chrono::steady_clock;
  struct Times {
    Clock::time_point start;
    std::atomic<std::chrono::nanoseconds> elapsed{};
  };

  std::shared_ptr<Times> times_ = std::make_shared<Times>();
};

class CpuGraph final : public Graph {
public:
  explicit CpuGraph(Capture &capture)
      : capture_(new Capture{capture.id, std::move(capture.work), std::move(capture.tokens)}) {}

  void replay(Stream stream) override {
    WorkStream::of(stream).add([capture = capture_] {
      for (const Work &work : capture->work) {
        work();
      }
    });
  }

private:
  std::shared_ptr<const Capture> capture_;
};

class CpuStreams final : public Streams {
public:
  StreamState state_of(Stream stream) override {
    const WorkStream &known = WorkStream::of(stream);
    // As on HIP, the id is an address, and a later stream may have it again.
    return {reinterpret_cast<uint64_t>(&known),
            known.capture() != nullptr ? known.capture()->id : 0};
  }
  bool is_blocking(Stream stream) override {
    WorkStream::of(stream).spoil_capture("a query of its stream's flags");
    return stream == nullptr;
  }
  uint64_t default_hardware_queue() override {
    return reinterpret_cast<uint64_t>(&WorkStream::of(nullptr).queue());
  }
  bool reaches(const void *host) override { return host != nullptr; }
  std::unique_ptr<StreamEvent> make_event() override { return std::make_unique<CpuEvent>(); }
  std::unique_ptr<Stopwatch> make_stopwatch() override { return std::make_unique<CpuStopwatch>(); }
  void launch(Stream stream, const stream::Program &program) override {
    WorkStream::of(stream).add([program] { run_side_by_side(program); });
  }
  void launch(Stream stream, const Batch &batch) override {
    WorkStream::of(stream).add([batch] { run_quickly({}, unguarded(batch)); });
  }
  void launch(Stream stream, const Scaling &scaling) override {
    WorkStream::of(stream).add([work = scaling] {
      Scaling reached = work;
      reached.from = unguard(work.from);
      reached.to = unguard(work.to);
      reached.factor = unguard(work.factor);
      scale(reached, 0, 1);
    });
  }

  void keep_in_graph(Stream stream, std::shared_ptr<void> token) override {
    WorkStream::of(stream).capture()->tokens.push_back(std::move(token));
  }

  void wait_for_all() override { WorkStream::wait_for_all(); }
};

class CpuStreamTools final : public StreamTools {
public:
  void copy(Stream stream, const void *from, void *to, size_t bytes) override {
    WorkStream::of(stream).add(
        [=] { read_unordered(static_cast<const char *>(from), static_cast<char *>(to), bytes); });
  }

  std::shared_ptr<void> make_stream() override { return std::make_shared<WorkStream>(); }
  void wait(Stream stream) override { WorkStream::of(stream).wait(); }

  void begin_capture(Stream stream) override {
    static std::atomic<uint64_t> captures = 0;
    WorkStream::of(stream).join(std::shared_ptr<Capture>(new Capture{++captures}));
  }
  std::unique_ptr<Graph> end_capture(Stream stream) override {
    const std::shared_ptr<Capture> capture = WorkStream::of(stream).capture();
    if (capture == nullptr) {
      throw DeviceError("that stream is not being captured");
    }
    capture->ended = true;
    if (const char *const call = capture->spoiled_by) {
      throw DeviceError(std::string("the capture was spoiled by ") + call);
    }
    return std::make_unique<CpuGraph>(*capture);
  }
};

} // namespace

StreamTools &stream_tools() {
  static auto *const instance = new CpuStreamTools;
  return *instance;
}

Streams &streams() {
  static auto *const instance = new CpuStreams;
  return *instance;
}

} // namespace gpuccl::cpu
