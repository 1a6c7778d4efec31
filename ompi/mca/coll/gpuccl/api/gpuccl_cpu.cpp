#include "api/gpuccl_cpu.h"

#include "device/cpu/cpu_stream.hpp"
#include "device/cpu/cpu_streams.hpp"

using gpuccl::Graph;
using gpuccl::cpu::stream_tools;
using gpuccl::cpu::WorkStream;

namespace {

// NOLINTNEXTLINE(bugprone-exception-escape): it ends the program, and so never reaches C
template <class Body> auto or_end(Body body) noexcept { return body(); }

} // namespace

void *gpuccl_cpu_stream_create() {
  return or_end([] { return new WorkStream; });
}
void gpuccl_cpu_stream_destroy(void *stream) { delete static_cast<WorkStream *>(stream); }
void gpuccl_cpu_stream_synchronize(void *stream) {
  or_end([&] { stream_tools().wait(stream); });
}

void gpuccl_cpu_launch(void (*function)(const void *), const void *argument, size_t bytes,
                       void *stream) {
  const auto *first = static_cast<const char *>(argument);
  or_end([&] {
    WorkStream::of(stream).add(
        [function, copy = std::vector(first, first + bytes)] { function(copy.data()); });
  });
}

void gpuccl_cpu_begin_capture(void *stream) {
  or_end([&] { stream_tools().begin_capture(stream); });
}
void *gpuccl_cpu_end_capture(void *stream) {
  return or_end([&] { return stream_tools().end_capture(stream).release(); });
}
void gpuccl_cpu_graph_launch(void *graph, void *stream) {
  or_end([&] { static_cast<Graph *>(graph)->replay(stream); });
}
void gpuccl_cpu_graph_destroy(void *graph) { delete static_cast<Graph *>(graph); }
