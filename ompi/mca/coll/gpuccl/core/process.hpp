// What the engine holds from MPI_Init to MPI_Finalize, for all communicators.
#pragma once

#include "connect/network.hpp"
#include "core/job_report.hpp"
#include "core/stalled_calls.hpp"
#include "device/runtimes.hpp"
#include "plan/topology_cache.hpp"
#include "transport/local_context.hpp"

#include <set>

namespace gpuccl {

constexpr const char *staging_loss = "Some collectives on GPU buffers are staged through the host";

constexpr const char *lack_of_mps =
    "ranks share a GPU without MPS, so it runs only one of them at a time. Start "
    "nvidia-cuda-mps-control -d before the job, or give each rank its own GPU";

/// The same in all processes on this machine.
uint64_t host_id();

class Process {
public:
  Process(const gpuccl_host &services, const ProcessSettings &settings);

  /// Says each `loss` once, with the first cause.
  void warn(const std::string &loss, const std::string &cause);

  /// For each call or message for which the GPU switches between processes. A few such are normal,
  /// while buffers are not yet mapped.
  void note_context_switch();

  /// Exports a plain allocation that has no export yet, if the parameter says so or if that repays.
  /// The last two are as for Exports::repays(). A failure is only a warning.
  std::optional<ExportSlot> export_ordinary(Exports &exports, const Location &location,
                                            ZeroCopy zero_copy, bool comes_again, double saved_us);

  /// The CPU back end's, if that is the only device that this process can come to have.
  Gpu *cpu_as_gpu();

  /// For a call with no device buffer to show it. The stream may be null.
  Location current_gpu(Stream stream) {
    return cpu_device ? load_runtime(Backend::cpu).current(stream) : runtimes.current(stream);
  }

  /// Empty if the machine cannot be made out.
  topo::NearNics near_nics();
  /// Prints what is left to say in MPI_Finalize.
  void sum_up();

  const gpuccl_host host;
  const bool cpu_device;

  Report report;
  JobReport job_report{host, report};
  Runtimes runtimes;
  /// For messages, and for packed copies of buffers.
  Pool host_pool;
  LocalContext local;
  TopologyCache topologies;
  Network network;
  StalledCalls stalled_calls;

private:
  std::mutex mutex_;
  std::set<std::string> warned_;
  std::atomic<uint64_t> context_switches_ = 0;
};

} // namespace gpuccl
