#include "device/cpu/cpu_runtime.hpp"

#include "device/cpu/cpu_kernels.hpp"
#include "device/cpu/cpu_programs.hpp"
#include "device/cpu/cpu_stream.hpp"
#include "device/cpu/cpu_streams.hpp"
#include "device/cpu/guarded_memory.hpp"
#include "device/cpu/open_imports.hpp"
#include "device/roctx.hpp"
#include "kernels/fused/strides.hpp"
#include "kernels/protocols/signal.hpp"

#include <cstdlib>
#include <cstring>
#include <deque>
#include <thread>

namespace gpuccl::cpu {
namespace {

using Clock = std::chrono::steady_clock;

class CpuRuntime final : public Runtime {
public:
  [[nodiscard]] Backend backend() const override { return Backend::cpu; }
  int device_count() override { return 1; }
  Wiring wiring(int /*ordinal*/) override { return {}; }
  std::unique_ptr<Device> open(int ordinal, void *context) override;
  Location current(Stream /*stream*/) override { return {.runtime = this}; }
  void make_current(int /*ordinal*/) override {}
  bool default_stream_idle(const Location & /*place*/) override {
    return default_stream_reached(Clock::now());
  }
  std::unique_ptr<StreamMark> mark_default_stream(const Location &place) override;
  int allow_all_calls() override { return 0; }
  void restore_calls(int /*before*/) override {}
  uint64_t begin_range(const char *name) override { return roctx::begin_range(name); }
  void end_range(uint64_t range) override { roctx::end_range(range); }

  Location locate(const void *address) override {
    Location location = memory.locate(address);
    location.runtime = location.base != nullptr ? this : nullptr;
    return location;
  }

  void copy(const Location & /*location*/, const StridedCopy &copy) override {
    drain_default_stream();
    copy_now(copy);
  }

  /// As a launch on it would, this also waits for the streams that share its hardware queue.
  void drain_default_stream() {
    WorkStream::of(nullptr).queue().wait(nullptr);
    while (!default_stream_reached(Clock::time_point::max())) {
      std::this_thread::yield();
    }
  }

  void copy_now(const StridedCopy &copy) const {
    const char *from = memory.unguard(copy.from);
    char *to = memory.unguard(copy.to);
    for (size_t row = 0; row < copy.rows; ++row) {
      std::memcpy(to + row * copy.to_stride, from + row * copy.from_stride, copy.bytes);
    }
  }

  void enqueue(const StridedCopy &copy, std::chrono::milliseconds delay) {
    const std::lock_guard lock(stream_mutex_);
    default_stream_.push_back({copy, Clock::now(), delay});
  }

  /// Whether all that was enqueued before `moment` has run.
  bool default_stream_reached(Clock::time_point moment) {
    const std::lock_guard lock(stream_mutex_);
    for (; !default_stream_.empty(); default_stream_.pop_front()) {
      const Delayed &next = default_stream_.front();
      if (Clock::now() < next.enqueued + next.delay) {
        return next.enqueued > moment;
      }
      copy_now(next.copy);
    }
    return WorkStream::of(nullptr).reached(moment);
  }

  GuardedMemory memory;
  OpenImports imports;

private:
  struct Delayed {
    StridedCopy copy;
    Clock::time_point enqueued;
    std::chrono::milliseconds delay;
  };

  std::mutex stream_mutex_;
  std::deque<Delayed> default_stream_;
};

CpuRuntime &instance() {
  // Never destroyed: a program may call MPI from an exit handler.
  static auto *const runtime = new CpuRuntime;
  return *runtime;
}

class CpuMark final : public StreamMark {
public:
  bool passed() override { return instance().default_stream_reached(made_); }
  void renew() override { made_ = Clock::now(); }

private:
  Clock::time_point made_ = Clock::now();
};

class CpuCopies final : public CopyEngine {
public:
  void copy(const StridedCopy &copy) override { instance().copy_now(copy); }
  void clear(char *memory, size_t bytes) override { std::memset(unguard(memory), 0, bytes); }
  bool idle() override { return true; }
  void write_after(uint64_t *word, uint64_t value) override {
    release(reinterpret_cast<uint64_t *>(unguard(reinterpret_cast<char *>(word))), value);
  }
};

class CpuDevice final : public Device {
public:
  [[nodiscard]] Runtime &runtime() const override { return instance(); }
  [[nodiscard]] const DeviceFacts &facts() const override { return facts_; }
  [[nodiscard]] Location place() const override { return instance().current(nullptr); }
  [[nodiscard]] bool alive() const override { return true; }
  [[nodiscard]] bool holds(const Location &location) const override {
    return location.runtime == &instance();
  }

  char *allocate(size_t bytes, MemoryKind kind) override {
    return kind == MemoryKind::pinned ? memory_.allocate_pinned(bytes)
                                      : memory_.allocate(bytes, kind);
  }
  void deallocate(char *memory, MemoryKind kind) noexcept override {
    if (kind == MemoryKind::pool) {
      return memory_.deallocate(memory);
    }
    HardwareQueue::when_all_are_idle([&] {
      kind == MemoryKind::pinned ? memory_.deallocate_pinned(memory) : memory_.deallocate(memory);
    });
  }
  int64_t free_bytes() override {
    return static_cast<int64_t>(facts_.memory_bytes) - static_cast<int64_t>(memory_.bytes_in_use());
  }

  [[nodiscard]] bool may_leak_exports() const override { return true; }
  bool exportable(const Location &location) override { return memory_.is_plain(location.base); }
  IpcHandle export_memory(char *base) override {
    if (!memory_.is_plain(base)) {
      std::abort(); // On ROCm, this mistake can take the machine down.
    }

    IpcHandle handle{};
    const Export exported(memory_.segment_of(base), base);
    static_assert(sizeof exported <= sizeof handle.bytes);
    std::memcpy(handle.bytes.data(), &exported, sizeof exported);
    return handle;
  }
  char *import_memory(const IpcHandle &handle) override {
    Export exported{};
    std::memcpy(&exported, handle.bytes.data(), sizeof exported);
    return instance().imports.open(exported);
  }
  void close_import(char *mapping) noexcept override {
    HardwareQueue::when_all_are_idle([&] { instance().imports.close(mapping); });
  }
  char *pin(char *host, size_t /*bytes*/) override { return host; }
  void unpin(char * /*host*/) noexcept override {
    HardwareQueue::when_all_are_idle([] {});
  }
  NicView show_to_nic(char *base, size_t /*bytes*/) override { return {memory_.unguard(base)}; }

  void load_kernels() override {}
  void launch(Reduction reduction, const Batch &batch, Completion completion) override {
    wait_in(completion.queue());
    run(reduction, unguarded(batch));
    release(&completion.tickets->finished, completion.ticket);
  }
  void launch(const stream::Program &program, Completion completion) override {
    wait_in(completion.queue());
    if (!run_in_turn(program)) {
      *completion.stalled = completion.ticket;
    }
    release(&completion.tickets->finished, completion.ticket);
  }
  CopyEngine &copy_engine() override { return copies_; }
  Streams &streams() override { return cpu::streams(); }
  void check_health() override {}

private:
  static void wait_in(Queue queue) {
    if (queue == Queue::default_stream) {
      instance().drain_default_stream();
    }
  }

  GuardedMemory &memory_ = instance().memory;
  CpuCopies copies_;
  DeviceFacts facts_{.name = "CPU back end",
                     .identity = 1,
                     .memory_bytes = size_t{16} << 30,
                     .multiprocessors = 32,
                     .has_few_queues = HardwareQueue::are_few()};
};

std::unique_ptr<Device> CpuRuntime::open(int /*ordinal*/, void * /*context*/) {
  return std::make_unique<CpuDevice>();
}

std::unique_ptr<StreamMark> CpuRuntime::mark_default_stream(const Location & /*place*/) {
  return std::make_unique<CpuMark>();
}

// The block's own first byte may be in other memory than the bytes that move.
void unguard_scattered(uint64_t *words) {
  Scattered block{};
  std::memcpy(&block, words, sizeof block);
  block.strides.table =
      reinterpret_cast<const Piece *>(unguard(reinterpret_cast<const char *>(block.strides.table)));
  block.address += unguard(block.at(0)) - block.at(0);
  std::memcpy(words, &block, sizeof block);
}

} // namespace

Runtime &runtime() { return instance(); }

bool has_memory() { return instance().memory.bytes_in_use() > 0; }

void copy_on_default_stream(const StridedCopy &copy, std::chrono::milliseconds delay) {
  instance().enqueue(copy, delay);
}

char *unguard(const char *address) { return instance().memory.unguard(address); }

Batch unguarded(Batch batch) {
  for (const Move &move : std::span(batch.moves, batch.move_count)) {
    uint64_t *const words = batch.words + move.first_word;
    const auto shape = static_cast<Shape>(move.shape);
    if (shape == Shape::scattered) {
      unguard_scattered(words);
      unguard_scattered(words + scattered_words);
      continue;
    }
    for (int index = 0; index < move.sources + move.targets; ++index) {
      uint64_t &word = words[transposes(shape) ? 2 * index : index];
      word = reinterpret_cast<uint64_t>(unguard(same_bits<const char *>(word)));
    }
  }
  return batch;
}

void read_unordered(const char *from, char *to, size_t bytes) {
  instance().copy_now({from, to, bytes});
}

} // namespace gpuccl::cpu
