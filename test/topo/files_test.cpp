// Files as tools really write them.
#include "test/topo/support.hpp"

namespace {

using testing::Contains;
using testing::Field;

std::string element(const std::string &name, const std::string &attributes,
                    const std::string &within = "") {
  return "<" + name + " " + attributes + ">" + within + "</" + name + ">\n";
}

std::string pci(const std::string &bus_id, const std::string &within,
                const std::string &more = "") {
  return element("pci", "busid='" + bus_id + "' link_speed='32.0 GT/s' " + more, within);
}

std::string nic(const std::string &net) { return element("nic", "", element("net", net)); }

Machine nccl(const std::string &cpus) { return parse_machine(element("system", "", cpus), ""); }

Machine one_cpu(const std::string &devices) { return nccl(element("cpu", "", devices)); }

/// With that many devices of the same type, rate and contents, each at a port of its own.
std::string at_ports(int count, const std::string &type, double port_rate, double rate,
                     const std::string &within = "") {
  static int bus = 0;
  const auto link = [&](double speed) {
    return " pci_busid='" + std::to_string(++bus) + ":0:0.0' pci_link_speed='" +
           std::to_string(speed) + "'";
  };
  std::string ports;
  for (int index = 0; index < count; ++index) {
    const std::string device =
        element("object", "type='PCIDev' pci_type='" + type + "'" + link(rate), within);
    ports += element("object", "type='Bridge'" + link(port_rate), device);
  }
  return element("object", "type='Bridge'", ports);
}

std::string os_device(const std::string &attributes) {
  return element("object", "type='OSDev' " + attributes);
}

Machine hwloc(const std::string &objects, const std::string &version = "version='2.0'") {
  return parse_machine(element("topology", version, element("object", "type='Machine'", objects)),
                       "");
}

double uplink_of(const Machine &machine, int gpu) {
  return machine.devices[machine.gpus.at(gpu).device].uplink_rate;
}

const std::string switch_links = "<nvlink target='fffffff:ff:ff.0' count='18' tclass='0x068000'/>";

TEST(NcclFiles, GiveOneHostOfSeveral) {
  const auto gpu = [](const std::string &dev) {
    return pci(dev + ":1:0.0", element("gpu", "sm='100' dev='" + dev + "'", switch_links));
  };
  const Machine machine = nccl(element("cpu", "host_hash='0xa'", gpu("0")) +
                               element("cpu", "host_hash='0xb'", gpu("0") + gpu("1")) +
                               element("cpu", "host_hash='0xc'", gpu("0") + gpu("1")));
  EXPECT_EQ(machine.gpus.size(), 2);
  EXPECT_EQ(machine.bonds.size(), 2);
  EXPECT_THAT(machine.notes, Contains(HasSubstr("has 3 hosts")));
}

TEST(NcclFiles, TellPartitionsFromRanksThatShareAGpu) {
  const auto twice = [](const std::string &first, const std::string &second) {
    const std::string both = element("gpu", "sm='100' dev='0' " + first, switch_links) +
                             element("gpu", "sm='100' dev='0' " + second, switch_links);
    return one_cpu(pci("0:1:0.0", both) + pci("0:2:0.0", both));
  };
  const Machine parted = twice("mlopart='0'", "mlopart='1'");
  EXPECT_EQ(parted.gpus.size(), 4);
  EXPECT_THAT(parted.bonds, ElementsAre(Field(&Bond::count, 18), Field(&Bond::count, 18)));
  EXPECT_THAT(parted.notes, Contains(HasSubstr("Partitions")));
  expect_sound(plan_node(parted, false), false);
  EXPECT_EQ(twice("rank='0'", "rank='1'").gpus.size(), 2);
}

TEST(NcclFiles, JoinAmdsPartitionsByTheirBusIds) {
  const std::array<std::string, 4> ids{"0:1:0.0", "0:1:0.1", "0:2:0.0", "0:2:0.1"};
  std::string gpus;
  for (const std::string &id : ids) {
    std::string links;
    for (const std::string &other : ids) {
      links += other != id ? element("xgmi", "count='1' target='" + other + "'") : "";
    }
    gpus += pci(id, element("gpu", "gcn='gfx942'", links));
  }
  const Machine machine = one_cpu(gpus);
  EXPECT_EQ(machine.gpus.size(), 4);
  EXPECT_THAT(machine.bonds, ElementsAre(Field(&Bond::count, 1)));
  const Plan plan = plan_node(machine, false);
  EXPECT_EQ(plan.path(0, 2).links[1], plan.path(1, 3).links[1]);
  EXPECT_GT(plan.path(0, 1).bandwidth, 10 * plan.path(0, 2).bandwidth);
}

TEST(NcclFiles, OrderGpusByRankWhereEachRankSawOne) {
  const Machine machine = one_cpu(pci("0:1:0.0", element("gpu", "dev='0' rank='1'")) +
                                  pci("0:2:0.0", element("gpu", "dev='0' rank='0'")));
  EXPECT_EQ(machine.devices[machine.gpus.at(0).device].id, "0000:02:00.0");
}

TEST(NcclFiles, CountEachRealPortOnce) {
  std::string sockets;
  for (int index = 0; index < 100; ++index) {
    sockets += nic("speed='10000' port='0' gdr='0' name='veth" + std::to_string(index) + "'");
  }
  const std::string cpus =
      element("cpu", "numaid='0'", sockets) + element("cpu", "numaid='1'", sockets);
  EXPECT_EQ(nccl(cpus).nics.size(), 1);
  const std::string port =
      pci("0:1:0.0", nic("name='eno1' speed='1000'") + nic("name='gin' net='0'"));
  const Machine machine = nccl(cpus + element("cpu", "numaid='2'", port));
  EXPECT_THAT(machine.nics, ElementsAre(Field(&Nic::name, "eno1")));
  EXPECT_THAT(machine.notes, Contains(HasSubstr("virtual")));
}

TEST(NcclFiles, TakeWhatIsLeftToBeDetectedFromThePciDevice) {
  const Machine machine = one_cpu(pci("0:1:0.0", "<gpu/>", "vendor='0x10de' device='0x2330'") +
                                  pci("0:2:0.0", nic("name='fast'")));
  EXPECT_EQ(machine.gpus.at(0).architecture, "sm_90");
  EXPECT_NEAR(machine.nics.at(0).rate, 63, 0.1);
  EXPECT_THAT(machine.notes, Contains(HasSubstr("that of its PCIe link")));
  // So that the runtime's links are added on the machine itself.
  EXPECT_FALSE(machine.bonds_counted);
}

TEST(NcclFiles, ReachGraceByC2cAndANicOnTheSameSwitchByPcie) {
  const std::string gpu =
      pci("9:1:0.0", element("gpu", "dev='0'", "<c2c bw='44712' count='5'/>"), "link_width='1'");
  const std::string port = pci("0:1:0.0", nic("speed='400000' gdr='1'"));
  EXPECT_NEAR(uplink_of(one_cpu(gpu + port), 0), 223.56, 0.01);
  EXPECT_EQ(plan_node(one_cpu(pci("0:0:1.0", gpu + port)), true).to_nic[0][0].kind,
            PathClass::pcie_switch);
}

TEST(HwlocFiles, ReachGraceByC2c) {
  const Machine machine = hwloc(at_ports(1, "0302 [10de:2342]", 1.97, 1.97));
  EXPECT_NEAR(uplink_of(machine, 0), 447.12, 0.01);
  EXPECT_THAT(machine.notes, Contains(HasSubstr("Grace")));
}

TEST(HwlocFiles, GiveIdleGpusTheirWorkingRate) {
  for (const auto &[port, working] : {std::pair{15.75384, 15.75}, {2.0, 7.88}, {0.0, 7.88}}) {
    const Machine machine = hwloc(at_ports(1, "0302 [10de:27b8]", port, 2));
    EXPECT_NEAR(uplink_of(machine, 0), working, 0.01);
    EXPECT_THAT(machine.notes, Contains(HasSubstr("idle")));
  }
  // AMD's have a switch of their own, which is what slows down.
  const std::string own_switch =
      replaced(at_ports(1, "0604 [1002:14a0]", 1, 1, "PORTS"), "PCIDev", "Bridge");
  std::string ports =
      at_ports(1, "0300 [1002:66a1]", 31.5076, 31.5076, os_device("name='opencl0d0'"));
  ports = ports.substr(ports.find('>') + 1, ports.rfind('<') - ports.find('>') - 1);
  EXPECT_EQ(uplink_of(hwloc(replaced(own_switch, "PORTS", ports)), 0), usual_pcie_rate);
}

TEST(HwlocFiles, KnowRdmaDevicesWithNoGuid) {
  const std::string ethernet =
      at_ports(2, "0200 [1d0f:ec20]", 63, 63, os_device("name='eth' osdev_type='2'"));
  for (const auto &[version, type] : {std::pair{"version='2.0'", "osdev_type='3'"},
                                      {"version='3.0'", "osdev_type='48'"},
                                      {"version='2.0'", "osdev_type='2' subtype='Slingshot'"}}) {
    const std::string rdma =
        at_ports(1, "0200 [1d0f:efa2]", 63, 63, os_device(std::string("name='rdma' ") + type));
    EXPECT_THAT(
        hwloc(ethernet + rdma, version).nics,
        ElementsAre(testing::AllOf(Field(&Nic::name, "rdma"), Field(&Nic::gpu_direct, true))));
  }
}

TEST(HwlocFiles, HaveAGpuForEachPartition) {
  std::string text = xml::read_text(fixture_path("hwloc-hive"));
  const std::string last = R"(<object type="OSDev" gp_index="103" name="rsmi3" osdev_type="1"/>)";
  const std::string third = R"(<object type="OSDev" gp_index="102" name="rsmi2" osdev_type="1"/>)";
  text = replaced(replaced(text, last, ""), third, third + last);
  const Machine machine = parse_machine(text, "");
  ASSERT_EQ(machine.gpus.size(), 5);
  EXPECT_EQ(machine.gpus[2].device, machine.gpus[3].device);
  EXPECT_EQ(machine.bonds.size(), 2);
}

TEST(HwlocFiles, InFormatOneHaveTheirDomainsAboveTheirBridges) {
  const auto domain = [](const std::string &number) {
    return element("object", "type='NUMANode' os_index='" + number + "'",
                   at_ports(1, "0302 [10de:1db1]", 0, 0));
  };
  const Machine machine = hwloc(domain("0") + domain("8"), "");
  EXPECT_EQ(plan_node(machine, false).path(0, 1).kind, PathClass::sockets);
  EXPECT_THAT(machine.notes, Contains(HasSubstr("PCIe 3 x16")));
}

} // namespace
