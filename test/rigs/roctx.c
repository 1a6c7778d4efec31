/* Preloaded, this stands for rocprof's marker library, and prints the ranges. */
#include <stdint.h>
#include <stdio.h>

#pragma GCC visibility push(default)

uint64_t roctxRangeStartA(const char *name) { return (uintptr_t)name; }

void roctxRangeStop(uint64_t range) {
  printf("range <%s>\n", (const char *)(uintptr_t)range); /* NOLINT(performance-no-int-to-ptr) */
}
