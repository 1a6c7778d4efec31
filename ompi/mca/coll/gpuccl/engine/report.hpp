// Which way each collective took.
#pragma once

#include "algorithms/servers.hpp"
#include "device/device.hpp"
#include "engine/bridge.h"

#include <atomic>
#include <cstdio>
#include <map>
#include <mutex>

namespace gpuccl {

/// Ways in which bytes reach another rank, as bits. A communicator loses those that fail.
enum Transport : uint8_t {
  /// Kernels read and write the program's own buffers.
  zero_copy = 1,
  arena = 2,
  /// Shared host memory.
  shm = 4,
  /// A host copy that the stock component works on.
  staged = 8,
};

std::string transport_names(unsigned transports);

struct Path {
  Algorithm algorithm = Algorithm::stock;
  Backend backend = Backend::cpu;
  uint8_t transports = 0;
};

class Report {
public:
  explicit Report(bool counting) : counting_(counting) {}

  [[nodiscard]] bool counting() const { return counting_; }
  void note(gpuccl_kind kind, gpuccl_form form, Path path, size_t bytes);
  [[nodiscard]] std::string last_path() const;
  void print(std::FILE *file);

private:
  struct Key {
    uint8_t kind;
    uint8_t form;
    Path path;
  };
  struct Totals {
    uint64_t calls = 0;
    uint64_t bytes = 0;
  };
  using PackedKey = std::array<uint8_t, sizeof(Key)>;

  bool counting_;
  std::atomic<uint32_t> last_ = 0;
  std::mutex mutex_;
  std::map<PackedKey, Totals> totals_;
};

} // namespace gpuccl
