// NVML's header is not part of every toolkit, so the little that is needed of it stands here.
#include "device/hip/nvlinks.hpp"

#include <cstdio>
#include <dlfcn.h>

namespace gpuccl::hip {
namespace {

constexpr unsigned most_links = 36;
enum class Remote : int { gpu = 0, cpu = 1, nvswitch = 2, unknown = 0xff };

struct PciInfo {
  std::array<char, 16> short_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

template <class... Arguments> bool call(void *library, const char *name, Arguments... arguments) {
  void *function = dlsym(library, name);
  return function != nullptr &&
         reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
}

void count_link(void *nvml, void *gpu, unsigned link, Wiring &wiring) {
  int enabled = 0;
  Remote remote = Remote::unknown;
  PciInfo pci{};
  if (!call(nvml, "nvmlDeviceGetNvLinkState", gpu, link, &enabled) || enabled == 0) {
    return;
  }
  call(nvml, "nvmlDeviceGetNvLinkRemoteDeviceType", gpu, link, &remote);
  if (remote == Remote::nvswitch) {
    ++wiring.switch_links;
  } else if (remote == Remote::cpu) {
    ++wiring.cpu_links;
  } else if (call(nvml, "nvmlDeviceGetNvLinkRemotePciInfo_v2", gpu, link, &pci)) {
    // An end of unknown type counts only if some process has its GPU there.
    BusId id{};
    std::snprintf(id.data(), id.size(), "%04X:%02X:%02X.0", pci.domain, pci.bus & 255,
                  pci.device & 255);
    if (Wiring::Neighbour *neighbour = wiring.neighbour(id)) {
      neighbour->linked = true;
      ++neighbour->links;
    }
  }
}

} // namespace

void count_nvlinks(Wiring &wiring) {
  static void *const nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (nvml == nullptr || !call(nvml, "nvmlInit_v2")) {
    return;
  }
  void *gpu = nullptr;
  const bool found = call(nvml, "nvmlDeviceGetHandleByPciBusId_v2", wiring.bus_id.data(), &gpu);
  for (unsigned link = 0; found && link < most_links; ++link) {
    count_link(nvml, gpu, link, wiring);
  }
  call(nvml, "nvmlShutdown");
}

} // namespace gpuccl::hip
