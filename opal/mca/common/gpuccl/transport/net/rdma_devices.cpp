#include "transport/net/rdma_devices.hpp"

#include <algorithm>
#include <array>
#include <fstream>

namespace gpuccl::net {
namespace {

namespace fs = std::filesystem;

/// Of a file such as "4: ACTIVE". Zero if there is none.
int number_in(const fs::path &file) {
  int number = 0;
  std::ifstream(file) >> number;
  return number;
}

bool is_offloaded(const fs::path &device) {
  constexpr int channel_adapter = 1;
  std::error_code error;
  const std::string driver = fs::read_symlink(device / "device/driver", error).filename();
  // Soft-RoCE names the interface that it runs on as its parent. The other two run verbs on the
  // CPU.
  return number_in(device / "node_type") == channel_adapter &&
         !fs::exists(device / "parent", error) && driver != "hfi1" && driver != "ib_qib";
}

} // namespace

std::vector<std::string> rdma_ports(const fs::path &root) {
  constexpr int active = 4;
  std::vector<std::string> ports;
  std::error_code error;
  for (const fs::path &device : fs::directory_iterator(root / "sys/class/infiniband", error)) {
    for (const fs::path &port : fs::directory_iterator(device / "ports", error)) {
      if (is_offloaded(device) && number_in(port / "state") == active) {
        ports.push_back(device.filename().string() + ":" + port.filename().string());
      }
    }
  }
  std::ranges::sort(ports);
  return ports;
}

bool has_peer_memory(const fs::path &root) {
  constexpr std::array signs{"sys/kernel/mm/memory_peers/nv_mem",
                             "sys/kernel/mm/memory_peers/nv_mem_nc", "sys/module/nvidia_peermem",
                             "sys/module/nv_peer_mem", "dev/kfd"};
  std::error_code error;
  return std::ranges::any_of(signs,
                             [&](const char *sign) { return fs::exists(root / sign, error); });
}

} // namespace gpuccl::net
