// What HIP does not say in the same way for both vendors. amd.cpp and nvidia.cpp implement it.
#pragma once

#include "device/hip/hip.hpp"

namespace gpuccl::hip::vendor {

extern const Backend backend;
/// The cheapest memory that a reset of its GPU is sure to free.
extern const MemoryKind anchor_kind;
/// Whether a kernel of many blocks needs an event before it to see what peers have written: see
/// forget_peers_memory().
extern const bool needs_event_to_see_peers;
extern const bool may_leak_exports;
/// Whether asking after an event spoils a capture of the stream that it was last recorded on.
extern const bool event_queries_spoil_captures;

/// As in the DeviceFacts.
extern const bool has_few_queues;

/// A GPU and, on NVIDIA, a context on it.
struct Place {
  int ordinal;
  void *context;
};

/// Sets what this thread may call while the program captures a graph, and returns what it was.
hipStreamCaptureMode exchange_capture_mode(hipStreamCaptureMode mode);

/// Makes `place` current on this thread, allows all calls beside a capture, and at its end puts
/// back what the program had.
class Scope {
public:
  explicit Scope(const Place &place);
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;
  ~Scope();

private:
  Place previous_{};
  bool switched_ = false;
  [[maybe_unused]] bool had_error_ = false;
  hipStreamCaptureMode capture_mode_ = exchange_capture_mode(hipStreamCaptureModeRelaxed);
};

/// The GPU of that stream, or else this thread's. It has no runtime.
Location current(hipStream_t stream);
/// Fills in the GPU's default context where `place` names none.
Place resolve(Place place);

/// Has no runtime, and no allocation if the vendor's runtime does not know the address. Never
/// creates a context.
Location describe(const void *address);
bool is_plain_allocation(const Location &location);
/// As in the DeviceFacts and the IpcHandle, for the GPU that has `own`.
bool is_coherent(const void *own);
uint64_t hive_of(const void *own);
/// Null if kernels on that GPU may work on `mapping`, or else why not.
const char *why_incoherent(const void *own, const void *mapping, bool in_one_hive, bool uncached);
void describe_link(int from, int to, Wiring::Neighbour &neighbour);
/// Adds the architecture, and what else the vendor knows.
void complete(int ordinal, Wiring &wiring);
/// In the environment: how many hardware queues the streams share.
extern const char *const queues_variable;
uint64_t begin_range(const char *name);
void end_range(uint64_t range);

/// The rest need a Scope.
uint64_t identity(int ordinal, const void *own);
size_t free_bytes();
bool time_sliced(int ordinal);
bool orders_nic_writes(int ordinal);
enum class Priority : uint8_t { lowest, highest };
/// One that waits for none of the program's.
hipStream_t make_own_stream(Priority priority);
/// Whether that stream may share a hardware queue with gpuccl's of the highest priority, and never
/// with those of the lowest.
bool crowds_highest_priority(hipStream_t stream);
/// Has the runtime note the end of the default stream's work so far. If it is first asked later,
/// its answer may come behind a kernel that waits.
void close_default_streams_work();
void *allocate_coherent(size_t bytes);
NicView show_to_nic(char *base, size_t bytes);
void *load_kernel(const void *entry);
struct Launch {
  void *kernel;
  /// Beyond `most_row_blocks`, in rows.
  unsigned blocks;
  unsigned threads;
  /// Its writes to peers do not hold up the fences of the program's kernels.
  bool fences_remotely = false;
  /// It calls follow_stream(), and may start while the one before it ends.
  bool starts_early = false;
};
/// Whether a Launch of that kernel may have those two.
bool has_launch_attributes(const void *entry);
void launch(const Launch &launch, void **arguments, hipStream_t stream);
/// False for one that is never captured, and about which the runtime must not be asked.
bool may_be_captured(hipStream_t stream);
/// As in a StreamState, for one that is not being captured.
uint64_t stream_id(hipStream_t stream);
void keep_in_graph(hipStream_t stream, std::shared_ptr<void> token);
/// Releases a word of pinned memory once the stream's work is done.
void write_in_order(hipStream_t stream, uint64_t *word, uint64_t value);
/// The stream's further work waits until such a word has reached that value.
void wait_in_order(hipStream_t stream, uint64_t *word, uint64_t value);

/// Whether the program is capturing a blocking stream. Any use of the default stream would spoil
/// that. Another blocking stream also comes after the default one's work, and may stand in.
inline bool default_stream_is_barred() {
  hipStreamCaptureStatus status{};
  return hipStreamIsCapturing(nullptr, &status) == hipErrorStreamCaptureImplicit;
}

} // namespace gpuccl::hip::vendor
