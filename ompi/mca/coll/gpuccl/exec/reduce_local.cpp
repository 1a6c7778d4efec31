#include "exec/reduce_local.hpp"

#include "exec/launcher.hpp"
#include "exec/staging.hpp"

#include <thread>

namespace gpuccl {
namespace {

template <class Condition> void wait_until(Condition condition) {
  while (!condition()) {
    std::this_thread::yield();
  }
}

void accumulate(Gpu *gpu, Reduction reduction, const gpuccl_call &call, size_t bytes, Queue queue) {
  Launcher launcher(gpu, reduction, queue);
  uint64_t *words = launcher.add(Shape::fan, 2, 1, bytes);
  words[0] = word_of(static_cast<char *>(call.send.base));
  words[1] = words[2] = word_of(static_cast<char *>(call.recv.base));
  const uint64_t ticket = launcher.finish();
  TicketWatch watch;
  wait_until([&] { return watch.finished(gpu, ticket); });
}

bool has_kernels(const Collective &collective, const Gpu &gpu) {
  try {
    gpu.require_kernels();
    return true;
  } catch (const DeviceError &error) {
    collective.process.warn(staging_loss, error.what());
    return false;
  }
}

} // namespace

int reduce_locally(Collective collective) {
  Process &process = collective.process;
  const auto started = process.report.now();
  Locator locator(process.runtimes);
  collective.locate(locator);
  const bool wanted = collective.on_device() || gpuccl_parameter_is_on("reproducible") ||
                      process.cpu_device || !collective.facts.pairwise;
  const auto reduction = wanted && collective.bytes() > 0 ? collective.reduction : std::nullopt;
  const size_t bytes = collective.recv.stride();
  Gpu *const gpu = collective.on_device() ? collective.find_gpu() : nullptr;
  const bool in_kernel = reduction && gpu != nullptr && collective.send_location.on_device() &&
                         collective.recv_location.on_device() && has_kernels(collective, *gpu);
  const bool aside = !in_kernel || gpu->device().default_stream_may_be_held();
  if (aside && collective.place().runtime != nullptr) {
    StreamPosition order = position_on(gpu, collective.place_of_default_stream(gpu));
    wait_until([&] { return order.passed(); });
  }
  if (in_kernel) {
    accumulate(gpu, *reduction, collective.call, bytes,
               aside ? Queue::aside : Queue::default_stream);
    collective.note({Algorithm::fused, gpu->device().runtime().backend(), zero_copy},
                    process.report.now() - started);
    return 0;
  }
  Staging staging(collective, gpu);
  const gpuccl_call on_host = staging.stage_reduction();
  wait_until([&] { return staging.copied(); });
  staging.lay_out_operands();
  if (reduction) {
    accumulate(nullptr, *reduction, on_host, bytes, Queue::aside);
  } else if (const int error =
                 process.host.call_stock(&collective.communicator, &on_host, nullptr)) {
    return error;
  }
  staging.return_result();
  wait_until([&] { return staging.copied(); });
  collective.note({reduction ? Algorithm::fused : Algorithm::stock, Backend::cpu,
                   collective.on_device() ? uint16_t{staged} : uint16_t{0}},
                  process.report.now() - started);
  return 0;
}

} // namespace gpuccl
