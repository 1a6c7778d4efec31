#include "engine/reduce_local.hpp"

#include "engine/launcher.hpp"
#include "engine/staging.hpp"

#include <thread>

namespace gpuccl {
namespace {

void accumulate(Gpu *gpu, Reduction reduction, const gpuccl_call &call, size_t bytes) {
  Launcher launcher(gpu, reduction, Queue::default_stream);
  uint64_t *words = launcher.add(Shape::fan, 2, 1, bytes);
  words[0] = word_of(static_cast<char *>(call.send.base));
  words[1] = words[2] = word_of(static_cast<char *>(call.recv.base));
  const uint64_t ticket = launcher.finish();
  for (TicketWatch watch; !watch.finished(gpu, ticket);) {
    std::this_thread::yield();
  }
}

Gpu *gpu_holding_both(const Collective &collective, Reduction reduction) {
  try {
    const bool both = collective.send_location.on_device() && collective.recv_location.on_device();
    if (Gpu *gpu = both ? collective.find_gpu() : nullptr) {
      gpu->prepare(reduction);
      return gpu;
    }
  } catch (const DeviceError &error) {
    collective.process.warn(staging_loss, error.what());
  }
  return nullptr;
}

} // namespace

int reduce_locally(Collective collective) {
  const Process &process = collective.process;
  Locator locator(process.runtimes);
  collective.locate(locator);
  const bool wanted = collective.on_device() || gpuccl_parameter_is_on("reproducible") ||
                      process.cpu_device || !collective.facts.pairwise;
  const auto reduction = wanted && collective.bytes() > 0 ? collective.reduction : std::nullopt;
  const size_t bytes = collective.recv.stride();
  if (Gpu *gpu = reduction ? gpu_holding_both(collective, *reduction) : nullptr) {
    accumulate(gpu, *reduction, collective.call, bytes);
    collective.note({Algorithm::fused, gpu->device().runtime().backend(), zero_copy});
    return 0;
  }
  const Staging staging(collective);
  staging.copy_in();
  if (reduction) {
    accumulate(nullptr, *reduction, staging.call(), bytes);
  } else if (const int error =
                 process.host.call_stock(&collective.communicator, &staging.call(), nullptr)) {
    return error;
  }
  staging.copy_out();
  collective.note({reduction ? Algorithm::fused : Algorithm::stock, Backend::cpu,
                   collective.on_device() ? uint16_t{staged} : uint16_t{0}});
  return 0;
}

} // namespace gpuccl
