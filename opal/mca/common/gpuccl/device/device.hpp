// The one interface to a back end. Failures are thrown as DeviceError. Calls leave the caller's
// current device as they found it.
#pragma once

#include "device/deferred_free.hpp"
#include "device/streams.hpp"
#include "device/wiring.hpp"
#include "kernels/executor/execution.hpp"

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace gpuccl {

class DeviceError : public std::runtime_error {
public:
  using std::runtime_error::runtime_error;
};

class Runtime;

/// The host's least.
constexpr size_t page_bytes = 4096;
/// Runtimes carve small allocations from pages of this size, and a mapping holds the whole page.
constexpr size_t device_page_bytes = size_t{2} << 20;

enum class Backend : uint8_t { cpu, cuda, hip };

constexpr std::string_view name_of(Backend backend) {
  constexpr std::array<std::string_view, 3> names{"cpu", "cuda", "hip"};
  return names.at(static_cast<size_t>(backend));
}

/// What a pointer points into. The default value is host memory that no runtime knows.
struct Location {
  Runtime *runtime = nullptr;
  int ordinal = 0;
  /// The CUDA context that owns the memory, if any one does.
  void *context = nullptr;
  /// Never repeats in a process, as addresses do.
  uint64_t allocation = 0;
  char *base = nullptr;
  size_t bytes = 0;
  /// Host memory that the program's kernels and copies may be using.
  bool pinned = false;
  /// It belongs to no one GPU, as managed memory does not, so `ordinal` is only a guess.
  bool on_any_gpu = false;

  [[nodiscard]] bool same_allocation(const Location &other) const {
    return runtime == other.runtime && allocation == other.allocation;
  }
  [[nodiscard]] bool on_device() const { return runtime != nullptr && !pinned; }
  [[nodiscard]] bool covers(const char *first, size_t length) const {
    return first >= base && first + length <= base + bytes;
  }
};

struct DeviceFacts {
  std::string name;
  int ordinal = 0;
  /// From the UUID, so equal in all processes whatever devices each of them sees.
  uint64_t identity = 0;
  size_t memory_bytes = 0;
  unsigned multiprocessors = 0;
  /// Kernels of different processes take turns, as they do on NVIDIA without MPS.
  bool time_sliced = false;
  /// All streams share one hardware queue, so what is behind a waiting kernel can hold up any.
  bool has_one_queue = false;
  /// The default stream shares its hardware queue with some of the program's other streams.
  bool has_few_queues = false;
  /// A running kernel can make its writes visible to NICs, copy engines and other GPUs.
  bool coherent = true;
  /// A running kernel sees what a NIC has written once that is complete, with no flush.
  bool orders_nic_writes = false;
};

/// `rows` runs of `bytes` each.
struct StridedCopy {
  const char *from;
  char *to;
  size_t bytes;
  size_t rows = 1;
  size_t from_stride = 0;
  size_t to_stride = 0;
};

struct IpcHandle {
  std::array<char, 64> bytes;
  /// On AMD: the xGMI hive of the memory's GPU, which an importer may not be shown. Otherwise zero.
  uint64_t hive;
  /// It is of MemoryKind::coherent.
  bool coherent = false;
};

/// How a NIC's driver may get at device memory.
struct NicView {
  /// For a peer-memory driver.
  char *address;
  /// A descriptor for the caller to close, or -1.
  int dmabuf = -1;
  uint64_t dmabuf_offset = 0;
};

enum class MemoryKind : uint8_t {
  plain,
  /// Plain memory in which a running kernel sees the writes of other GPUs.
  coherent,
  pool,
  managed,
  pinned,
};

/// A point in the default stream.
class StreamMark {
public:
  virtual ~StreamMark() = default;
  virtual bool passed() = 0;
  /// Moves it to the stream's end, which is quicker than making another.
  virtual void renew() = 0;
};

/// Runs copies in order, beside the kernels of both queues and the program's work. Thread-safe.
class CopyEngine {
public:
  virtual ~CopyEngine() = default;
  virtual void copy(const StridedCopy &copy) = 0;
  virtual void clear(char *memory, size_t bytes) = 0;
  /// Whether the copies so far are done.
  virtual bool idle() = 0;
  void wait() {
    while (!idle()) {
    }
  }
  void copy_and_wait(const StridedCopy &one) {
    copy(one);
    wait();
  }
  /// Releases a word that kernels reach once the copies so far are done.
  virtual void write_after(uint64_t *word, uint64_t value) = 0;
};

/// One GPU. Launches are not thread-safe; all else is.
class Device {
public:
  virtual ~Device() = default;

  [[nodiscard]] virtual Runtime &runtime() const = 0;
  [[nodiscard]] virtual const DeviceFacts &facts() const = 0;
  /// A Location of no memory.
  [[nodiscard]] virtual Location place() const = 0;
  /// Whether kernels of this Device work on that memory.
  [[nodiscard]] virtual bool holds(const Location &location) const = 0;
  /// False once the program has reset the device. Giving things back then does nothing.
  [[nodiscard]] virtual bool alive() const = 0;

  virtual char *allocate(size_t bytes, MemoryKind kind) = 0;
  /// Unless the memory is a pool's, this waits for all the process's kernels, and holds up all its
  /// launches meanwhile. So do close_import() and unpin().
  virtual void deallocate(char *memory, MemoryKind kind) noexcept = 0;
  virtual int64_t free_bytes() = 0;

  /// Whether some versions of this runtime keep exported memory after it has been freed.
  [[nodiscard]] virtual bool may_leak_exports() const = 0;
  /// True only for memory that is positively known to be a plain allocation.
  virtual bool exportable(const Location &location) = 0;
  virtual IpcHandle export_memory(char *base) = 0;
  virtual char *import_memory(const IpcHandle &handle) = 0;
  virtual void close_import(char *mapping) noexcept = 0;
  /// Returns the address at which kernels reach that host memory.
  virtual char *pin(char *host, size_t bytes) = 0;
  virtual void unpin(char *host) noexcept = 0;
  /// For a whole allocation, which must be a multiple of the host's page.
  virtual NicView show_to_nic(char *base, size_t bytes) = 0;

  /// Loads all kernels. That may wait for running ones, and may need memory.
  virtual void load_kernels() = 0;
  /// The completion's tickets must be pinned.
  virtual void launch(Reduction reduction, const Batch &batch, Completion completion) = 0;
  /// A program names its own reductions.
  virtual void launch(const stream::Program &program, Completion completion) = 0;
  virtual CopyEngine &copy_engine() = 0;
  virtual Streams &streams() = 0;
  /// Throws if a kernel has faulted. Too slow to call at every poll.
  virtual void check_health() = 0;

  /// Whether what is put off holds so much that no more should be.
  [[nodiscard]] bool backlog_is_full() const {
    return deferred_free.backlog_bytes() > facts().memory_bytes / 128;
  }

  /// Whether a launch on the default stream could come behind another stream's kernel that waits.
  [[nodiscard]] bool default_stream_may_be_held() const {
    return deferred_free.is_claimed() && facts().has_few_queues;
  }

  DeferredFree deferred_free;
};

/// A vendor's runtime. Only open() may create a context. No call spoils a graph that the program is
/// capturing.
class Runtime {
public:
  virtual ~Runtime() = default;

  [[nodiscard]] virtual Backend backend() const = 0;
  virtual int device_count() = 0;
  virtual Wiring wiring(int ordinal) = 0;
  virtual Location locate(const void *address) = 0;
  /// The GPU of that stream, or else the one that this thread works on, as a Location of no memory.
  virtual Location current(Stream stream) = 0;
  /// For gpuccl's tools, which are programs. The component never chooses a GPU.
  virtual void make_current(int ordinal) = 0;
  virtual std::unique_ptr<Device> open(int ordinal, void *context) = 0;
  /// Copies from or to `location` after the default stream's work, and waits. Needs no Device.
  virtual void copy(const Location &location, const StridedCopy &copy) = 0;
  /// These two are for the GPU of that Location. The first takes 2 µs once any kernel has run, as
  /// does asking a mark.
  virtual bool default_stream_idle(const Location &place) = 0;
  virtual std::unique_ptr<StreamMark> mark_default_stream(const Location &place) = 0;
  /// Keeps this thread's calls from spoiling a graph capture. Pass the result to the second.
  virtual int allow_all_calls() = 0;
  virtual void restore_calls(int before) = 0;
  /// For the vendor's profiler. Any thread may end a range, in any order.
  virtual uint64_t begin_range(const char *name) = 0;
  virtual void end_range(uint64_t range) = 0;

  /// The process is running its exit handlers, which may have taken the runtime down.
  std::atomic<bool> ending = false;
};

class ProfilerRange {
public:
  ProfilerRange(Runtime &runtime, const char *name)
      : runtime_(runtime), range_(runtime.begin_range(name)) {}
  ProfilerRange(const ProfilerRange &) = delete;
  ProfilerRange &operator=(const ProfilerRange &) = delete;
  ~ProfilerRange() { runtime_.end_range(range_); }

private:
  Runtime &runtime_;
  uint64_t range_;
};

/// For calls into a library that itself calls the runtime.
class BesideCaptures {
public:
  explicit BesideCaptures(Runtime &runtime)
      : runtime_(runtime), before_(runtime.allow_all_calls()) {}
  BesideCaptures(const BesideCaptures &) = delete;
  BesideCaptures &operator=(const BesideCaptures &) = delete;
  ~BesideCaptures() { runtime_.restore_calls(before_); }

private:
  Runtime &runtime_;
  int before_;
};

/// What a plug-in exports, as `gpuccl_runtime`.
using RuntimeEntry = Runtime *();

} // namespace gpuccl
