/* The streams and graphs of the CPU back end, for programs that must also run without a GPU. A
 * stream is a thread that runs functions and gpuccl's calls in order, on host memory. With
 * GPU_MAX_HW_QUEUES, streams share that many threads. A bad handle or a spoiled capture ends the
 * program. */
#ifndef GPUCCL_CPU_H
#define GPUCCL_CPU_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

void *gpuccl_cpu_stream_create(void);
void gpuccl_cpu_stream_destroy(void *stream);
void gpuccl_cpu_stream_synchronize(void *stream);
/* The function gets a copy of those bytes. */
void gpuccl_cpu_launch(void (*function)(const void *), const void *argument, size_t bytes,
                       void *stream);

void gpuccl_cpu_begin_capture(void *stream);
/* Returns the graph. */
void *gpuccl_cpu_end_capture(void *stream);
void gpuccl_cpu_graph_launch(void *graph, void *stream);
void gpuccl_cpu_graph_destroy(void *graph);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
