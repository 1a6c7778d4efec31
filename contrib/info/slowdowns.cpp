#include "contrib/info/slowdowns.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <glob.h>
#include <sched.h>
#include <sys/resource.h>

namespace info {
namespace {

using Findings = std::vector<std::string>;

/// Empty if it cannot be read.
std::string first_word(const std::string &path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

void check_back_ends(const Report &report, const BackEnds &back_ends, Findings &findings) {
  if (back_ends.facts.gpus.empty()) {
    findings.emplace_back(report.gpus.empty()
                              ? "There is no GPU, so collectives run on the CPU."
                              : "No back end reaches the GPUs, so collectives run on the CPU.");
  }
  if (back_ends.time_sliced) {
    findings.emplace_back("MPS is off, so the kernels of ranks that share a GPU take turns. Start "
                          "it with nvidia-cuda-mps-control -d.");
  }
  for (const char *name : {"CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL"}) {
    const char *value = std::getenv(name);
    if (value != nullptr && std::atoi(value) != 0) {
      findings.push_back(std::string(name) + " is set, so every launch waits. Unset it.");
    }
  }
}

void check_gpu(const std::string &bus_id, const std::string &root, Findings &findings) {
  const std::string device = root + "/sys/bus/pci/devices/" + bus_id;
  const std::string width = first_word(device + "/current_link_width");
  const std::string most = first_word(device + "/max_link_width");
  // Virtual machines give 0 or 255.
  if (std::atoi(width.c_str()) > 0 && std::atoi(width.c_str()) < std::atoi(most.c_str()) &&
      most != "255") {
    findings.push_back("GPU " + bus_id + " uses " + width + " of its " + most + " PCIe lanes.");
  }
  if (first_word(device + "/iommu_group/type").starts_with("DMA")) {
    findings.push_back("An IOMMU translates for GPU " + bus_id +
                       ", which slows or drops peer writes. Boot with iommu=pt.");
  }
}

void check_links(const Report &report, Findings &findings) {
  if (!report.plan.abilities.peer_writes) {
    findings.emplace_back(
        "Some GPUs may not write to each other, so data passes through the host.");
  }
  if (report.plan.rings.front().kind > topo::PathClass::forwarded) {
    findings.emplace_back("xGMI or NVLink is not known to join all GPUs, so rings cross PCIe.");
  }
  const bool rdma = std::ranges::any_of(report.machine.nics, &topo::Nic::gpu_direct);
  rlimit locked{};
  if (!rdma) {
    findings.emplace_back("There is no RDMA NIC, so data between nodes passes through the host.");
  } else if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY) {
    findings.emplace_back("Locked memory is limited, so the NICs may fail to register buffers. "
                          "Set ulimit -l unlimited.");
  }
}

void check_host(size_t gpus, const std::string &root, Findings &findings) {
  if (std::atoi(first_word(root + "/proc/sys/kernel/numa_balancing").c_str()) != 0) {
    findings.emplace_back("NUMA balancing moves pages that GPUs use. Set kernel.numa_balancing=0.");
  }
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0 &&
      static_cast<size_t>(CPU_COUNT(&cores)) < gpus) {
    findings.push_back("There are " + std::to_string(CPU_COUNT(&cores)) + " cores for " +
                       std::to_string(gpus) + " GPUs, so ranks wait for each other's turn.");
  }
}

// Open MPI 5's mpirun hands this setting of PMIx's to the ranks as their own. Debian 13 makes it.
void check_search_path(const std::string &root, Findings &findings) {
  const auto libraries = std::filesystem::path(root) / "usr/lib/*";
  glob_t files{};
  glob((libraries / "libmpi.so.40.40.*").c_str(), 0, nullptr, &files);
  const bool has_version_5 = files.gl_pathc > 0;
  globfree(&files);
  glob((libraries / "pmix2/share/pmix-mca-params.conf").c_str(), 0, nullptr, &files);
  for (size_t index = 0; has_version_5 && index < files.gl_pathc; ++index) {
    std::ifstream file(files.gl_pathv[index]);
    for (std::string line; std::getline(file, line);) {
      if (line.starts_with("mca_base_component_path")) {
        findings.push_back(
            "mpirun will not find gpuccl, as PMIx's search path replaces Open MPI's. As root, "
            "run: sed -i 's/^mca_base_component_path/# &/' " +
            std::string(files.gl_pathv[index]));
      }
    }
  }
  globfree(&files);
}

} // namespace

std::vector<std::string> find_slowdowns(const Report &report, const BackEnds &back_ends,
                                        const std::string &root) {
  Findings findings;
  check_search_path(root, findings);
  check_back_ends(report, back_ends, findings);
  if (!report.gpus.empty()) {
    for (const int gpu : report.gpus) {
      check_gpu(report.bus_id_of(gpu), root, findings);
    }
    check_links(report, findings);
    check_host(report.gpus.size(), root, findings);
  }
  return findings;
}

} // namespace info
