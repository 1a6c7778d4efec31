// What the engine holds from MPI_Init to MPI_Finalize, for all communicators.
#pragma once

#include "device/runtimes.hpp"
#include "engine/across/network.hpp"
#include "engine/atlas.hpp"
#include "engine/report.hpp"
#include "transport/station.hpp"

#include <set>

namespace gpuccl {

constexpr const char *staging_loss = "Some collectives on GPU buffers are staged through the host";

class Process {
public:
  Process(const gpuccl_host &services, const ProcessSettings &settings);

  /// Says each `loss` once, with the first cause.
  void warn(const std::string &loss, const std::string &cause);

  /// The CPU back end's, if that is the only device that this process can come to have.
  Gpu *cpu_as_gpu();

  /// Empty if the machine cannot be made out.
  topo::NearNics near_nics();

  const gpuccl_host host;
  const bool reproducible;
  const bool cpu_device;
  Report report;
  Runtimes runtimes;
  Station station;
  Atlas atlas;
  Network network;

private:
  std::mutex mutex_;
  std::set<std::string> warned_;
};

} // namespace gpuccl
