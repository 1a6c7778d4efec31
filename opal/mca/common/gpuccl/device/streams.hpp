// The program's streams on one device. Thread-safe, and nothing waits for the program's work
// unless it says so.
#pragma once

#include "kernels/scale.hpp"

#include <chrono>
#include <memory>

namespace gpuccl {

namespace stream {
struct Program;
}

/// The back end's handle. Null is the default stream.
using Stream = void *;

struct StreamState {
  /// Equal ids are one stream, except that zero is no stream's for sure.
  uint64_t id = 0;
  /// Names the capture that it is in, or is zero.
  uint64_t capture = 0;
};

class StreamEvent {
public:
  virtual ~StreamEvent() = default;
  virtual void record(Stream stream) = 0;
  /// That stream's further work waits for what was last recorded.
  virtual void hold(Stream stream) = 0;
  virtual bool passed() = 0;
};

/// For one stretch of a stream's work, outside any capture.
class Stopwatch {
public:
  virtual ~Stopwatch() = default;
  virtual void start(Stream stream) = 0;
  virtual void stop(Stream stream) = 0;
  /// Zero unless the stream has passed the stop.
  virtual std::chrono::nanoseconds elapsed() = 0;
};

class Streams {
public:
  virtual ~Streams() = default;

  virtual StreamState state_of(Stream stream) = 0;
  /// Whether the default stream waits for it. It must not be in a capture.
  virtual bool is_blocking(Stream stream) = 0;
  /// The default stream's, as a kernel names its own. Zero while that is unknown. It does not call
  /// the runtime.
  virtual uint64_t default_hardware_queue() = 0;
  /// Whether kernels can use that host address.
  virtual bool reaches(const void *host) = 0;
  virtual std::unique_ptr<StreamEvent> make_event() = 0;
  virtual std::unique_ptr<Stopwatch> make_stopwatch() = 0;
  virtual void launch(Stream stream, const stream::Program &program) = 0;
  /// Only copies.
  virtual void launch(Stream stream, const Batch &batch) = 0;
  virtual void launch(Stream stream, const Scaling &scaling) = 0;
  /// The graph under capture, and all made from it, keep `token`. Any thread may drop it.
  virtual void keep_in_graph(Stream stream, std::shared_ptr<void> token) = 0;

  virtual void wait_for_all() = 0;
};

} // namespace gpuccl
