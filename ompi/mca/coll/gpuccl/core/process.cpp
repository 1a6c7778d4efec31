#include "core/process.hpp"

#include "core/error.hpp"
#include "plan/schedule/cost_model.hpp"

#include <unistd.h>

namespace gpuccl {
namespace {

void require_backend(Backend backend) {
  try {
    load_runtime(backend);
  } catch (const DeviceError &error) {
    throw Error(gpuccl_bad_parameter, "coll_gpuccl_device is \"" + std::string(name_of(backend)) +
                                          "\", but " + error.what());
  }
}

} // namespace

uint64_t host_id() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return std::hash<std::string_view>{}(name.data());
}

Process::Process(const gpuccl_host &services, const ProcessSettings &settings)
    : host(services), cpu_device(settings.device == Backend::cpu),
      report(services.world_rank == 0 ? settings.report : services.job_reports),
      topologies(settings), network(*this, settings.network) {
  if (settings.device) {
    require_backend(*settings.device);
  }
  if (settings.fault_rank == host.world_rank) {
    arm_fault(settings.fault, settings.fault_spared);
  }
  if (host.world_rank != 0) {
    return;
  }
  for (const std::string &name : unknown_parameters()) {
    warn(name + " is ignored",
         "gpuccl has no such parameter. ompi_info --param coll gpuccl --level 9 lists them");
  }
  if (topologies.has_empty_schedule_folder()) {
    warn("coll_gpuccl_schedules has no effect",
         "there is no schedule in " + settings.schedules + ". Their files end in .xml");
  }
}

void Process::sum_up() {
  if (const auto cause = topologies.why_tuning_is_unused(); cause && host.world_rank == 0) {
    warn("coll_gpuccl_tuning had no effect", *cause);
  }
  job_report.print();
}

void Process::note_context_switch() {
  constexpr uint64_t too_many = 100;
  if (++context_switches_ == too_many) {
    warn("Long calls on buffers that are not mapped take over ten times as long as they need",
         lack_of_mps);
  }
}

std::optional<ExportSlot> Process::export_ordinary(Exports &exports, const Location &location,
                                                   ZeroCopy zero_copy, bool comes_again,
                                                   double saved_us) {
  if (zero_copy != ZeroCopy::anywhere_at_once &&
      !exports.repays(location, comes_again, saved_us, cost::mapping_us(location.bytes))) {
    return {};
  }
  try {
    return exports.acquire(location, Exports::Term::kept);
  } catch (const DeviceError &error) {
    warn("Some buffers are copied on their way to peers", error.what());
    return {};
  }
}

Gpu *Process::cpu_as_gpu() {
  static const bool has_gpu = !cpu_device && best_runtime().backend() != Backend::cpu;
  try {
    return has_gpu ? nullptr : local.gpu_for({.runtime = &load_runtime(Backend::cpu)});
  } catch (const DeviceError &) {
    return nullptr; // The host's own way works without it.
  }
}

topo::NearNics Process::near_nics() {
  const std::shared_ptr<Device> device = local.device();
  const bool is_gpu = device != nullptr && device->runtime().backend() != Backend::cpu;
  try {
    return topologies.near_nics(is_gpu ? device.get() : nullptr, host.local_rank);
  } catch (const std::exception &error) {
    warn("The NICs are chosen without regard to the GPU", error.what());
    return {};
  }
}

void Process::warn(const std::string &loss, const std::string &cause) {
  const std::lock_guard lock(mutex_);
  if (warned_.insert(loss).second) {
    host.say("warning", (loss + ": " + cause).c_str());
  }
}

} // namespace gpuccl
