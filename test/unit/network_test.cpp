#include "device/runtimes.hpp"
#include "transport/net/direct_slots.hpp"
#include "transport/net/rdma_devices.hpp"

#include <fstream>
#include <gtest/gtest.h>

namespace gpuccl::net {
namespace {

namespace fs = std::filesystem;

class Sysfs : public testing::Test {
protected:
  ~Sysfs() override { fs::remove_all(root_); }

  /// Returns the device's folder. Each state is that of a further port.
  fs::path add(const std::string &name, const std::string &driver, const std::string &type,
               const std::vector<std::string> &states) {
    fs::path device = root_ / "sys/class/infiniband" / name;
    fs::create_directories(device / "device");
    fs::create_symlink("../../bus/pci/drivers/" + driver, device / "device/driver");
    std::ofstream(device / "node_type") << type << '\n';
    for (size_t port = 1; port <= states.size(); ++port) {
      fs::create_directories(device / "ports" / std::to_string(port));
      std::ofstream(device / "ports" / std::to_string(port) / "state") << states[port - 1] << '\n';
    }
    return device;
  }

  const fs::path root_ =
      fs::path(testing::TempDir()) / ("gpuccl-sysfs-" + std::to_string(getpid()));
};

TEST_F(Sysfs, OnlyActivePortsWithReliableConnectionsInHardwareCount) {
  EXPECT_TRUE(rdma_ports(root_).empty());
  add("hfi1_0", "hfi1", "1: CA", {"4: ACTIVE"});
  add("rdmap16s27", "efa", "7: unspecified", {"4: ACTIVE"});
  add("irdma0", "ice", "4: RNIC", {"4: ACTIVE"});
  std::ofstream(add("rxe0", "cxi_core", "1: CA", {"4: ACTIVE"}) / "parent") << "hsn0\n";
  add("mlx5_2", "mlx5_core", "1: CA", {"1: DOWN"});
  EXPECT_TRUE(rdma_ports(root_).empty());
  add("mlx4_0", "mlx4_core", "1: CA", {"2: INIT", "4: ACTIVE"});
  add("bnxt_re0", "bnxt_en", "1: CA", {"4: ACTIVE"});
  EXPECT_EQ(rdma_ports(root_), (std::vector<std::string>{"bnxt_re0:1", "mlx4_0:2"}));
}

TEST_F(Sysfs, APeerMemoryDriverIsFoundByItsModule) {
  EXPECT_FALSE(has_peer_memory(root_));
  fs::create_directories(root_ / "sys/module/nvidia_peermem");
  EXPECT_TRUE(has_peer_memory(root_));
}

TEST(DirectSlots, LendRangesOfOneBlockUntilTheirLastSpanIsGone) {
  constexpr size_t mib = size_t{1} << 20;
  const auto slots = std::make_shared<DirectSlots>(load_runtime(Backend::cpu).open(0, nullptr));
  Span first = slots->take(32 * mib);
  const Span second = slots->take(15 * mib + 1);
  EXPECT_EQ(second.data, first.data + 32 * mib);
  EXPECT_EQ(second.block.get(), &slots->block);
  Span under_way = first.part(mib, 100);
  first = {};
  EXPECT_EQ(slots->take(mib).block, nullptr);
  under_way = {};
  EXPECT_EQ(slots->take(8 * mib).data, slots->block.data());
  EXPECT_EQ(slots->take(49 * mib).block, nullptr);
}

} // namespace
} // namespace gpuccl::net
