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
    if (std::shared_ptr<Capture> capture = capture_.lock()) {
      WorkStream::of(stream).join(std::move(capture));
    } else {
      WorkStream::of(stream).add([reached = reached_] { reached.wait(); });
    }
  }
  bool passed() override {
    return reached_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

private:
  std::weak_ptr<Capture> capture_;
  std::shared_future<void> reached_;
};

class CpuGraph final : public Graph {
public:
  explicit CpuGraph(Capture &capture) : capture_(std::make_shared<Capture>(std::move(capture))) {}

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
    return {known.id(), known.capture() != nullptr ? known.capture()->id : 0};
  }
  bool is_blocking(Stream stream) override { return stream == nullptr; }
  bool reaches(const void *host) override { return host != nullptr; }
  std::unique_ptr<StreamEvent> make_event() override { return std::make_unique<CpuEvent>(); }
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
    WorkStream::of(stream).join(std::make_shared<Capture>(Capture{WorkStream::next_id()}));
  }
  std::unique_ptr<Graph> end_capture(Stream stream) override {
    const std::shared_ptr<Capture> capture = WorkStream::of(stream).capture();
    if (capture == nullptr) {
      throw DeviceError("that stream is not being captured");
    }
    capture->ended = true;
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
