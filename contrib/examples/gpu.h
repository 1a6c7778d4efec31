/* Lets the examples be built by hipcc, by nvcc, or by a C compiler for gpuccl's CPU back end. */
#ifndef EXAMPLES_GPU_H
#define EXAMPLES_GPU_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(__HIPCC__) || defined(__CUDACC__)

#if defined(__HIPCC__)
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif

typedef GPU(Stream_t) Stream;
typedef GPU(GraphExec_t) Graph;

/* The body runs for each i, and has the arguments in `a`. */
#define KERNEL(name, Arguments)                                                                    \
  __device__ void name##_at(Arguments a, int i);                                                   \
  __global__ void name(Arguments a, int count) {                                                   \
    if (const int i = blockIdx.x * blockDim.x + threadIdx.x; i < count) {                          \
      name##_at(a, i);                                                                             \
    }                                                                                              \
  }                                                                                                \
  __device__ void name##_at(Arguments a, int i)
#define LAUNCH(name, count, a, stream) name<<<((count) + 127) / 128, 128, 0, stream>>>(a, count)
#define ADD(total, term) atomicAdd(&(total), term)

inline void check(GPU(Error_t) status) {
  if (status != GPU(Success)) {
    fprintf(stderr, "%s\n", GPU(GetErrorString)(status));
    exit(1);
  }
}
inline Stream open_stream(int rank) {
  int gpus = 0;
  Stream stream;
  check(GPU(GetDeviceCount)(&gpus));
  check(GPU(SetDevice)(rank % gpus));
  check(GPU(StreamCreate)(&stream));
  return stream;
}
inline double *allocate(size_t count) {
  void *memory = NULL;
  check(GPU(Malloc)(&memory, count * sizeof(double)));
  return (double *)memory;
}
inline void download(double *to, const double *from, size_t count, Stream stream) {
  check(GPU(StreamSynchronize)(stream));
  check(GPU(Memcpy)(to, from, count * sizeof(double), GPU(MemcpyDefault)));
}
inline void wait_for(Stream stream) { check(GPU(StreamSynchronize)(stream)); }
inline void begin_capture(Stream stream) {
  check(GPU(StreamBeginCapture)(stream, GPU(StreamCaptureModeGlobal)));
}
inline Graph end_capture(Stream stream) {
  GPU(Graph_t) captured;
  Graph graph;
  check(GPU(StreamEndCapture)(stream, &captured));
  check(GPU(GraphInstantiateWithFlags)(&graph, captured, 0));
  check(GPU(GraphDestroy)(captured));
  return graph;
}
inline void replay(Graph graph, Stream stream) { check(GPU(GraphLaunch)(graph, stream)); }
inline void destroy_graph(Graph graph) { check(GPU(GraphExecDestroy)(graph)); }

#else

#include <gpuccl_cpu.h>

typedef void *Stream;
typedef void *Graph;

#define KERNEL(name, Arguments)                                                                    \
  struct name##_launch {                                                                           \
    Arguments a;                                                                                   \
    int count;                                                                                     \
  };                                                                                               \
  static void name##_at(Arguments a, int i);                                                       \
  static void name(const void *given) {                                                            \
    const struct name##_launch *launch = given;                                                    \
    for (int i = 0; i < launch->count; ++i) {                                                      \
      name##_at(launch->a, i);                                                                     \
    }                                                                                              \
  }                                                                                                \
  static void name##_at(Arguments a, int i)
#define LAUNCH(name, count, a, stream)                                                             \
  gpuccl_cpu_launch(name, &(struct name##_launch){a, count}, sizeof(struct name##_launch), stream)
#define ADD(total, term) ((total) += (term))

#define open_stream(rank) gpuccl_cpu_stream_create()
#define allocate(count) ((double *)calloc(count, sizeof(double)))
#define download(to, from, count, stream)                                                          \
  (wait_for(stream), memcpy(to, from, (count) * sizeof(double)))
#define wait_for gpuccl_cpu_stream_synchronize
#define begin_capture gpuccl_cpu_begin_capture
#define end_capture gpuccl_cpu_end_capture
#define replay gpuccl_cpu_graph_launch
#define destroy_graph gpuccl_cpu_graph_destroy

#endif
#endif
