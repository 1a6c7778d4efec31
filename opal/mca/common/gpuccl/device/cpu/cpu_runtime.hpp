// The CPU back end: one device of 16 GiB that all processes on the node share.
#pragma once

#include "device/device.hpp"

#include <chrono>

namespace gpuccl::cpu {

Runtime &runtime();
/// Whether any of its device memory is allocated.
bool has_memory();

/// Stands in for a slow kernel on the default stream: the copy happens once `delay` has passed
/// and something looks at that stream.
void copy_on_default_stream(const StridedCopy &copy, std::chrono::milliseconds delay);

/// Reads device memory at once, as a kernel on a stream of its own would.
void read_unordered(const char *from, char *to, size_t bytes);

/// Where the bytes of device memory really are. Any other address comes back as it is.
char *unguard(const char *address);
Batch unguarded(Batch batch);

} // namespace gpuccl::cpu
