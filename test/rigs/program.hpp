// What a GPU program does around its MPI calls, with a GPU runtime of its own.
#pragma once

#include <cstddef>
#include <memory>

namespace rig {

/// In pinned memory.
struct Stay {
  int running;
  int leave;
  int gave_up;
};

class Program {
public:
  virtual ~Program() = default;

  /// Whether this process has a context on any GPU. Starts the driver, but makes none.
  virtual bool has_context() = 0;
  virtual void use_gpu_of(const void *address) = 0;
  /// A non-blocking stream of the usual priority. The harness makes those of the highest.
  virtual std::shared_ptr<void> make_stream() = 0;
  /// A kernel that copies after `milliseconds`. A null stream is the default one.
  virtual void slow_copy(const char *from, char *to, size_t bytes, int milliseconds,
                         void *stream) = 0;
  /// A kernel that runs until it is told to leave. It gives up after about 5 s, or later at a
  /// smaller scale.
  virtual void stay(Stay *flags, void *stream) = 0;
  /// A kernel that adds one word to another.
  virtual void add(const unsigned long long *term, unsigned long long *total, void *stream) = 0;
  /// Reads on a stream that waits for no other.
  virtual void read_unordered(const char *from, char *to, size_t bytes) = 0;
  virtual bool has_only_kernels(void *graph) = 0;
  virtual int take_last_error() = 0;
  virtual int current_device() = 0;
  virtual void reset_device() = 0;
  /// One range of addresses over several physical chunks, or null where there is no such thing.
  virtual char *map_chunks(size_t bytes) = 0;
  /// Puts other memory under the second chunk.
  virtual void remap_chunk(char *range) = 0;
  virtual void unmap_chunks(char *range, size_t bytes) = 0;
};

} // namespace rig
