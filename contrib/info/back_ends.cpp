#include "contrib/info/back_ends.hpp"

#include "device/runtimes.hpp"
#include "plan/wiring_facts.hpp"

namespace info {

BackEnds find_back_ends() {
  using gpuccl::Backend;
  BackEnds found;
  for (const Backend backend : {Backend::hip, Backend::cuda, Backend::cpu}) {
    BackEnd &entry = found.list.emplace_back(BackEnd{std::string(name_of(backend))});
    try {
      gpuccl::Runtime &runtime = gpuccl::load_runtime(backend);
      const int gpus = backend == Backend::cpu ? 0 : runtime.device_count();
      if (gpus == 0 && backend != Backend::cpu) {
        entry.problem = "it loads, but finds no GPU";
      }
      std::vector<gpuccl::Wiring> wirings;
      for (int ordinal = 0; ordinal < gpus; ++ordinal) {
        const gpuccl::DeviceFacts facts = runtime.open(ordinal, nullptr)->facts();
        entry.devices.push_back(facts.name + " (" + std::to_string(facts.memory_bytes >> 30) +
                                " GiB)");
        wirings.push_back(with_kfd_links(runtime.wiring(ordinal)));
        found.time_sliced = found.time_sliced || facts.time_sliced;
      }
      if (found.facts.gpus.empty()) {
        found.facts = facts_of(wirings, backend);
      }
    } catch (const gpuccl::DeviceError &error) {
      entry.problem = error.what();
    }
  }
  return found;
}

} // namespace info
