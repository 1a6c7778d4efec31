// The MCA parameters. A bad value is an Error that names the parameter and what it takes.
#pragma once

#include "device/device.hpp"
#include "device/faults.hpp"
#include "kernels/executor/step.hpp"
#include "plan/algorithms/algorithm.hpp"
#include "plan/schedule/buffers.hpp"
#include "topo/links.hpp"
#include "transport/net/transport.hpp"

#include <chrono>
#include <optional>

namespace gpuccl {

struct NetworkSettings {
  net::Options options{};
  /// Nothing leaves it to the transport and the machine.
  std::optional<bool> gpudirect{};
};

using Seconds = std::chrono::duration<double>;

/// Zero is never. Read whenever a call has waited a while.
struct StallLimits {
  Seconds notice;
  Seconds timeout;

  static StallLimits read();
};

/// Those that mpirun or the environment has set, and that gpuccl does not have.
std::vector<std::string> unknown_parameters();

/// Nothing for `auto`. `source` says where the word is from, should it be unknown.
std::optional<net::Kind> transport_named(const std::string &word, const std::string &source);

/// Read once, in MPI_Init.
struct ProcessSettings {
  std::optional<Backend> device;
  bool report = false;
  Fault fault = Fault::none;
  int fault_rank = 0;
  int fault_spared = 0;
  /// Paths, or empty.
  std::string topology{};
  std::string schedules{};
  std::string tuning{};
  NetworkSettings network{};
  /// Nothing for `auto`.
  std::optional<bool> progress_thread{};
  std::optional<bool> p2p{};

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

/// Where ordinary device buffers may be mapped.
enum class ZeroCopy : uint8_t { on_one_gpu, nowhere, anywhere, anywhere_at_once };

/// Read at a communicator's first use, so that a tool may change them through MPI_T.
struct Settings {
  Layout layout;
  std::array<Algorithm, gpuccl_kinds> algorithms{};
  /// For schedules. The cost model chooses what is not given.
  std::optional<Protocol> protocol{};
  int channels = 0;
  bool copy_engine = false;
  std::optional<net::Kind> net{};
  /// Of what the MSCCL schedules and the tuning file say.
  uint64_t schedules_digest = 0;
  uint64_t tuning_digest = 0;
  ZeroCopy zero_copy = ZeroCopy::on_one_gpu;
  /// The worst class of path over which GPUs write to each other. Nothing for `auto`.
  std::optional<topo::PathClass> peer_level{};
  bool reproducible = false;
  /// Host buffers go through the kernels too.
  bool cpu_device = false;

  static Settings read();
  /// The name of a parameter that must be the same on all ranks, and is not.
  [[nodiscard]] std::optional<std::string> conflict_with(const Settings &other) const;
};

using planner::name_of;

} // namespace gpuccl
