// Files with no name, and how other processes on this node get them. A thread hands out their
// descriptors over an abstract Unix socket. That needs no file system, and unlike /proc it works
// between user and PID namespaces.
#pragma once

#include <cstdint>
#include <memory>
#include <unistd.h>

namespace gpuccl {

/// Names a process on its node, where a pid may mean several. Never zero.
using ProcessId = uint64_t;

ProcessId this_process();
/// Never waits, even for a process that is stopped.
bool is_alive(ProcessId process);

class Descriptor {
public:
  /// Throws a DeviceError that names the step, if that gave no descriptor.
  Descriptor(int number, const char *step);
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;
  ~Descriptor() { close(number); }

  const int number;
};

/// Processes of this user that know its key can open it, for as long as it exists.
struct SharedFile {
  /// An empty one.
  static std::shared_ptr<SharedFile> create(const char *label);
  /// Waits for that process's thread, but only for seconds.
  static Descriptor open(ProcessId process, uint64_t key);

  const Descriptor descriptor;
  const ProcessId process;
  const uint64_t key;
};

/// With the cause from errno.
[[noreturn]] void fail_to_share(const char *step);

} // namespace gpuccl
