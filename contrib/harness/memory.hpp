// Buffers of each kind that a program might pass, on whichever back end this machine has.
#pragma once

#include "device/stream_tools.hpp"

#include <functional>

namespace harness {

enum class Memory : uint8_t { host, device, pool, managed, pinned };
constexpr std::array<std::string_view, 5> memory_names{"host", "device", "pool", "managed",
                                                       "pinned"};

/// This rank's device, opened at the first call: coll_gpuccl_device's back end or the best there
/// is, and its GPUs dealt to the node's ranks in turn.
gpuccl::Device &device();
/// On that device.
gpuccl::StreamTools &streams();
/// For after the program has reset the device.
void forget_device();

/// Memory that is freed with its last owner.
struct Region {
  std::shared_ptr<char> start;
  size_t bytes = 0;
  bool on_device = false;

  static Region allocate(Memory memory, size_t bytes);
  /// Shares the allocation.
  [[nodiscard]] Region part(size_t offset, size_t length) const {
    return {{start, start.get() + offset}, length, on_device};
  }
  void upload(const char *from) const { copy(from, start.get()); }
  void download(char *to) const { copy(start.get(), to); }

private:
  void copy(const char *from, char *to) const;
};

using Allocator = std::function<Region(size_t bytes)>;

inline Allocator allocator(Memory memory) {
  return [memory](size_t bytes) { return Region::allocate(memory, bytes); };
}

} // namespace harness
