// The MCA parameters. A bad value is an Error that names the parameter and what it takes.
#pragma once

#include "algorithms/servers.hpp"
#include "device/device.hpp"
#include "device/faults.hpp"
#include "schedule/kinds.h"

#include <optional>

namespace gpuccl {

/// Read once, in MPI_Init.
struct ProcessSettings {
  std::optional<Backend> device;
  bool report = false;
  Fault fault = Fault::none;
  int fault_rank = 0;
  int fault_spared = 0;

  static ProcessSettings read();
};

/// How to pretend that the ranks are placed. Zero for where they really are.
struct Layout {
  int nodes = 0;
  int gpus = 0;

  bool operator==(const Layout &) const = default;
  /// Counts over all nodes.
  [[nodiscard]] int gpu_of(int world_rank, int world_size) const {
    return static_cast<int>(int64_t{world_rank} * nodes * gpus / world_size);
  }
};

/// Read at a communicator's first use, so that a tool may change them through MPI_T.
struct Settings {
  Layout layout;
  std::array<Algorithm, gpuccl_kinds> algorithms{};
  bool zero_copy = true;
  bool reproducible = false;
  /// Host buffers go through the kernels too.
  bool cpu_device = false;

  static Settings read();
  /// The name of a parameter that must be the same on all ranks, and is not.
  [[nodiscard]] std::optional<std::string> conflict_with(const Settings &other) const;
};

std::string_view name_of(gpuccl_kind kind);

} // namespace gpuccl
