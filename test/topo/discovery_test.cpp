#include "test/topo/support.hpp"

namespace {

/// hwloc takes a file for the machine that it runs on.
class Discovery : public testing::Test {
protected:
  void SetUp() override { setenv("HWLOC_XMLFILE", fixture_path("hwloc-hive").c_str(), 1); }
  void TearDown() override { unsetenv("HWLOC_XMLFILE"); }
};

/// GPUs that no topology has, with the same facts for every pair.
RuntimeFacts unknown_gpus(int count, const GpuFacts &gpu, PairFacts pair) {
  RuntimeFacts facts{std::vector(count, gpu)};
  for (pair.from = 0; pair.from < count; ++pair.from) {
    for (pair.to = 0; pair.to < count; ++pair.to) {
      facts.pairs.push_back(pair);
    }
  }
  return facts;
}

Plan plan_of(const RuntimeFacts &facts) {
  const LocalMachine local = discover_machine(facts);
  Plan plan = plan_node(local.machine, local.gpus, false);
  expect_sound(plan, false);
  return plan;
}

TEST_F(Discovery, GivesThePlanOfTheMachinesFile) {
  EXPECT_TRUE(plan_node(discover_machine({}).machine, true) ==
              plan_node(fixture("hwloc-hive"), true));
}

TEST_F(Discovery, FindsTheRuntimesGpusInAnySpellingAndOrder) {
  const LocalMachine local = discover_machine({{{"00000000:23:00.0"}, {"0:13:0.0"}}});
  EXPECT_THAT(local.gpus, ElementsAre(3, 0));
  EXPECT_THAT(local.machine.notes, testing::Not(testing::Contains(HasSubstr("lacks"))));
}

TEST_F(Discovery, BelievesTheRuntimeOverTheHopMatrix) {
  RuntimeFacts facts{{{"0000:13:00.0"}, {"0000:12:00.0"}, {"0000:22:00.0"}},
                     {{0, 1, true, LinkType::xgmi, 1, 4},
                      {0, 2, true, LinkType::xgmi, 1},
                      {1, 2, true, LinkType::xgmi, 2}}};
  const Plan plan = plan_of(facts);
  EXPECT_DOUBLE_EQ(plan.path(0, 1).bandwidth, 4 * plan.path(0, 2).bandwidth);
  EXPECT_EQ(plan.path(0, 2).kind, PathClass::linked);
  EXPECT_EQ(plan.path(1, 2).kind, PathClass::forwarded);
}

TEST_F(Discovery, GoesThroughTheHostWherePeerAccessFails) {
  const Plan plan =
      plan_of({{{"0000:13:00.0"}, {"0000:12:00.0"}}, {{0, 1, false, LinkType::xgmi}}});
  EXPECT_EQ(plan.path(0, 1).kind, PathClass::host_bridge);
  EXPECT_FALSE(plan.path(0, 1).peer_writes);
  EXPECT_EQ(plan.path(1, 0).kind, PathClass::linked);
  EXPECT_FALSE(plan.abilities.peer_writes);
}

TEST_F(Discovery, GivesPartitionsOfOneGpuTheirOwnNumbers) {
  EXPECT_THAT(discover_machine({{{"0000:22:00.0"}, {"0000:22:00.0"}}}).gpus, ElementsAre(2, 4));
}

TEST_F(Discovery, SharesAGpusPortsAmongUncountedNeighbours) {
  const double switched = total(plan_node(fixture("8xh100"), false).rings);
  const PairFacts nvlink{0, 0, true, LinkType::nvlink};
  EXPECT_NEAR(total(plan_of(unknown_gpus(8, {"", "sm_90", 18}, nvlink)).rings), switched, 1e-6);
  EXPECT_NEAR(total(plan_of(unknown_gpus(8, {"", "sm_90"}, nvlink)).rings), switched, 1e-6);
  EXPECT_NEAR(plan_of(unknown_gpus(4, {"", "sm_90"}, nvlink)).path(0, 1).bandwidth, switched / 3,
              1e-6);
}

TEST_F(Discovery, DoubtsAFullMeshThatTheGpusHaveNoLinksFor) {
  const PairFacts xgmi{0, 0, true, LinkType::xgmi};
  EXPECT_TRUE(plan_of(unknown_gpus(8, {"", "gfx942:sramecc+"}, xgmi)).abilities.full_mesh);
  EXPECT_FALSE(plan_of(unknown_gpus(8, {"", "gfx90a"}, xgmi)).abilities.full_mesh);
}

TEST_F(Discovery, FillsInASkeleton) {
  // It claims a switch above GPU 2, and knows the switch of GPUs 0 and 1 but not what is below.
  const Scratch scratch;
  const std::string skeleton = scratch.write("skeleton.xml", R"(<system version="1">
    <cpu numaid="0">
      <pci busid="0000:10:00.0"/>
      <pci busid="ffff:ff:01.0"><pci busid="0000:22:00.0"/><pci busid="0000:14:00.0"/></pci>
    </cpu></system>)");
  const Machine machine = discover_machine({}, skeleton).machine;
  const Plan plan = plan_node(machine, true);
  ASSERT_EQ(plan.gpus, 4);
  EXPECT_EQ(plan.path(0, 1).kind, PathClass::linked);
  EXPECT_EQ(plan.to_nic[2][0].kind, PathClass::pcie_switch);
  EXPECT_EQ(plan.to_nic[0][0].kind, PathClass::host_bridge);
  EXPECT_EQ(machine.devices[machine.devices[machine.gpus[0].device].parent].id, "0000:10:00.0");
}

TEST_F(Discovery, LeavesACompleteFileAsItIs) {
  const RuntimeFacts facts{{{"0000:11:00.0"}, {"0000:12:00.0"}}, {{0, 1, true, LinkType::pcie}}};
  EXPECT_TRUE(plan_node(discover_machine(facts, fixture_path("dgx1")).machine, false) ==
              plan_node(fixture("dgx1"), false));
}

} // namespace
