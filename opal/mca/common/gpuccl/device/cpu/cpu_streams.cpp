#include "device/cpu/cpu_streams.hpp"

#include "device/cpu/cpu_kernels.hpp"
#include "device/cpu/cpu_runtime.hpp"
#include "device/cpu/cpu_stream.hpp"
#include "kernels/stream/jobs.hpp"

#include <cstring>
#include <future>

namespace gpuccl::cpu {
namespace {

/// One thread is a whole block.
struct ThreadTeam {
  static constexpr unsigned worker_bits = 0;
  static constexpr unsigned least_group_bits = 0;
  static constexpr unsigned looks_per_report = 64;

  static bool leads() { return true; }
  static bool signals() { return true; }
  static unsigned workers() { return 1; }
  static bool works() { return true; }
  static unsigned worker() { return 0; }
  static bool all(bool value) { return value; }
  template <class Visitor> static void for_heralds(unsigned count, Visitor visit) {
    for (unsigned index = 0; index < count; ++index) {
      visit(index);
    }
  }
  static void relax() { std::this_thread::yield(); }
  template <class T> static T *reach(T *address) {
    return reinterpret_cast<T *>(unguard(reinterpret_cast<const char *>(address)));
  }

  static void fold(Reduction reduction, const stream::Operands &operands, uint64_t bytes) {
    std::array<const char *, size_t{2} * stream::max_ranks> places{};
    for (unsigned i = 0; i < operands.sources + operands.targets; ++i) {
      places[i] = i < operands.sources ? operands.source(i) : operands.target(i - operands.sources);
    }
    run(reduction, Shape::fan, std::span(places).first(operands.sources + operands.targets),
        operands.sources, bytes);
  }
  static void carry(stream::Carriage /*carriage*/, const char *from, char *to, uint64_t bytes,
                    unsigned /*thread*/, unsigned /*threads*/) {
    std::copy_n(from, bytes, to);
  }
};

void run_blocks(const stream::Program &program, unsigned blocks) {
  const auto run_one = [&](unsigned block) {
    stream::Desk desk;
    stream::run_block<ThreadTeam>(program, block, desk);
  };
  std::vector<std::jthread> others;
  for (unsigned block = 1; block < blocks; ++block) {
    others.emplace_back(run_one, block);
  }
  run_one(0);
}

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
  [[nodiscard]] size_t other_nodes() const override { return 0; }

private:
  std::shared_ptr<const Capture> capture_;
};

class CpuStreams final : public Streams {
public:
  void prepare() override {}
  StreamState state_of(Stream stream) override {
    const WorkStream &known = WorkStream::of(stream);
    return {known.id(), known.capture() != nullptr ? known.capture()->id : 0};
  }
  bool reaches(const void *host) override { return host != nullptr; }
  std::unique_ptr<StreamEvent> make_event() override { return std::make_unique<CpuEvent>(); }
  void launch(Stream stream, const stream::Program &program, unsigned blocks) override {
    WorkStream::of(stream).add([program, blocks] { run_blocks(program, blocks); });
  }
  void launch(Stream stream, const Batch &batch, const uint64_t *guard) override {
    WorkStream::of(stream).add([batch, guard = ThreadTeam::reach(guard)] {
      if (guard == nullptr || acquire(guard) == 0) {
        run_quickly({}, unguarded(batch));
      }
    });
  }
  void keep_in_graph(Stream stream, std::shared_ptr<void> token) override {
    WorkStream::of(stream).capture()->tokens.push_back(std::move(token));
  }

  void copy(Stream stream, const void *from, void *to, size_t bytes) override {
    WorkStream::of(stream).add(
        [=] { read_unordered(static_cast<const char *>(from), static_cast<char *>(to), bytes); });
  }
  void clear(Stream stream, char *memory, size_t bytes) override {
    WorkStream::of(stream).add([=] { std::memset(unguard(memory), 0, bytes); });
  }
  std::shared_ptr<void> make_stream() override { return std::make_shared<WorkStream>(); }
  void wait(Stream stream) override { WorkStream::of(stream).wait(); }
  void wait_for_all() override { WorkStream::wait_for_all(); }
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

Streams &streams() {
  static auto *const instance = new CpuStreams;
  return *instance;
}

} // namespace gpuccl::cpu
