#pragma once

#include "device/device.hpp"

namespace gpuccl {

/// Device memory that is freed with this object.
class Allocation {
public:
  Allocation(Device &device, size_t bytes, MemoryKind kind = MemoryKind::plain)
      : memory_(device.allocate(bytes, kind), {&device, bytes, kind}) {}

  [[nodiscard]] char *get() const { return memory_.get(); }
  [[nodiscard]] Location location() const { return runtime().locate(get()); }

  /// Copies between this memory and the host, without regard to any stream.
  void copy(const void *from, void *to, size_t bytes) const {
    memory_.get_deleter().device->copy_engine().copy_and_wait(
        {static_cast<const char *>(from), static_cast<char *>(to), bytes});
  }

private:
  struct Deallocate {
    Device *device;
    size_t bytes;
    MemoryKind kind;
    void operator()(char *memory) const {
      if (kind == MemoryKind::pool) {
        return device->deallocate(memory, kind);
      }
      device->deferred_free.add(bytes, [*this, memory] { device->deallocate(memory, kind); });
    }
  };

  [[nodiscard]] Runtime &runtime() const { return memory_.get_deleter().device->runtime(); }

  std::unique_ptr<char, Deallocate> memory_;
};

} // namespace gpuccl
