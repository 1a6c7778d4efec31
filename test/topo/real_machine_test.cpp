#include "test/topo/bounds.hpp"
#include "test/topo/support.hpp"

namespace {

Machine real(const std::string &name) {
  return read_machine(real_data().string() + "/" + name + ".xml");
}

/// The files that describe their GPUs' links, or have none to describe.
std::vector<std::string> complete_files() {
  std::vector<std::string> files{real_data().string() + "/azure-azhpc-images/ncv4-topo.xml"};
  for (const char *folder : {"/rccl/topo", "/hwloc", "/llnl-mpibind"}) {
    for (const auto &entry :
         std::filesystem::recursive_directory_iterator(real_data().string() + folder)) {
      if (entry.path().extension() == ".xml") {
        files.push_back(entry.path());
      }
    }
  }
  return files;
}

TEST(RealMachines, ComeNearTheBoundOnOneNode) {
  NEEDS_REAL_DATA();
  ASSERT_GE(complete_files().size(), 60);
  for (const std::string &file : complete_files()) {
    SCOPED_TRACE(file);
    const Machine machine = read_machine(file);
    const Plan plan = plan_node(machine, false);
    expect_sound(plan, false);
    const bool on_links = links_carry_a_ring(plan);
    for (const Channel &ring : plan.rings) {
      EXPECT_EQ(ring.kind == PathClass::linked, on_links);
    }
    if (on_links && machine.bonds.front().peer != Bond::nvswitch) {
      EXPECT_NEAR(plan.ring_bound, cut_bound(plan), 1e-6);
    }
    if (total(plan.rings) < 0.95 * plan.ring_bound) {
      // On MI250's mesh no rings fill the narrowest cut, and these are the best there are.
      ASSERT_TRUE(on_links && plan.gpus <= 8);
      EXPECT_GE(total(plan.rings), 0.99 * linear_program_bound(plan));
    }
  }
}

TEST(RealMachines, ComeNearTheBoundAcrossNodes) {
  NEEDS_REAL_DATA();
  for (const std::string &file : complete_files()) {
    SCOPED_TRACE(file);
    const Plan plan = plan_node(read_machine(file), true);
    expect_sound(plan, true);
    EXPECT_GE(total(plan.rings), 0.95 * plan.ring_bound);
  }
}

TEST(RealMachines, HaveTheirGpusAndNics) {
  NEEDS_REAL_DATA();
  for (const auto &[name, gpus, nics] : {std::tuple{"azure-azhpc-images/ndv2-topo", 8, 1},
                                         {"azure-azhpc-images/ndv4-topo", 8, 8},
                                         {"azure-azhpc-images/ndv5-topo", 8, 8},
                                         {"aws-ofi-nccl/p4d-24xl-topo", 8, 4},
                                         {"aws-ofi-nccl/p4de-24xl-topo", 8, 4},
                                         {"llnl-mpibind/coral-lassen", 4, 4},
                                         {"llnl-mpibind/cts1-pascal", 2, 1},
                                         {"llnl-mpibind/eas-tioga", 8, 4},
                                         {"llnl-mpibind/g4dnmetal", 8, 1},
                                         {"rccl/topo/topo_16p1h", 16, 8}}) {
    const Machine machine = real(name);
    EXPECT_EQ(machine.gpus.size(), gpus) << name;
    EXPECT_EQ(machine.nics.size(), nics) << name;
    expect_sound(plan_node(machine, true), true);
  }
  EXPECT_THAT(real("aws-ofi-nccl/p5.48xl-topo").gpus, testing::IsEmpty());
  EXPECT_THROW(real("azure-azhpc-images/ncv4-graph"), FileError);
}

TEST(RealMachines, TiogaIsNotTakenForAFullMesh) {
  NEEDS_REAL_DATA();
  const Machine machine = real("llnl-mpibind/eas-tioga");
  const Plan plan = plan_node(machine, false);
  EXPECT_FALSE(plan.abilities.full_mesh);
  EXPECT_EQ(plan.path(0, 1).kind, PathClass::linked);
  EXPECT_EQ(plan.path(0, 2).kind, PathClass::forwarded);
  EXPECT_THAT(machine.notes, testing::Contains(HasSubstr("wiring is not known")));
}

TEST(RealMachines, HwlocsNvlinkMatricesGiveSwitchesAndCpuLinks) {
  NEEDS_REAL_DATA();
  const Plan dgx2 = plan_node(real("hwloc/nvidiaDGX2"), false);
  EXPECT_TRUE(dgx2.abilities.full_mesh);
  EXPECT_EQ(dgx2.rings.size(), 6);
  const Plan power8 = plan_node(real("hwloc/power8gpudistances"), false);
  EXPECT_EQ(power8.links[power8.path(0, 2).links.front()].type, LinkType::nvlink);
  EXPECT_TRUE(plan_node(real("hwloc/v3/power8gpudistances"), false) == power8);
}

TEST(RealMachines, IdleGpusAreNotTakenForSlowOnes) {
  NEEDS_REAL_DATA();
  EXPECT_GT(plan_node(real("llnl-mpibind/g4dnmetal"), false).path(0, 1).bandwidth, 10);
}

} // namespace
