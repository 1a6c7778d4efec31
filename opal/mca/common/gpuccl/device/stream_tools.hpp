// What a program does with streams, and the engine never does. gpuccl-bench and <gpuccl_cpu.h> act
// as programs on any back end.
#pragma once

#include "device/device.hpp"

namespace gpuccl {

class Graph {
public:
  virtual ~Graph() = default;
  virtual void replay(Stream stream) = 0;
  /// The runtime's own, if it has one.
  [[nodiscard]] virtual void *handle() const { return nullptr; }
};

class StreamTools {
public:
  virtual ~StreamTools() = default;

  /// It does not wait for the default stream.
  virtual std::shared_ptr<void> make_stream() = 0;
  virtual void copy(Stream stream, const void *from, void *to, size_t bytes) = 0;
  virtual void wait(Stream stream) = 0;
  virtual void begin_capture(Stream stream) = 0;
  virtual std::unique_ptr<Graph> end_capture(Stream stream) = 0;
};

/// What a plug-in exports, as `gpuccl_stream_tools`. The device must outlive the result.
using StreamToolsEntry = StreamTools *(Device &device);

} // namespace gpuccl
