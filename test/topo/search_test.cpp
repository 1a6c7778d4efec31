#include "test/topo/bounds.hpp"
#include "test/topo/support.hpp"

#include <random>

namespace {

/// GPUs on one or two CPUs, with a NIC on each CPU.
Machine bare_machine(int gpus, int cpus = 1) {
  Machine machine;
  for (int gpu = 0; gpu < gpus; ++gpu) {
    const int cpu = machine.cpu(std::to_string(gpu * cpus / gpus));
    machine.gpus.push_back({machine.add({DeviceKind::gpu, "", cpu})});
  }
  for (int cpu = 0; cpu < cpus; ++cpu) {
    const int parent = machine.cpu(std::to_string(cpu));
    machine.nics.push_back({machine.add({DeviceKind::adapter, "", parent}), "nic", 12.5});
  }
  return machine;
}

std::vector<int> members(unsigned set) {
  std::vector<int> gpus;
  for (int gpu = 0; set >> gpu != 0; ++gpu) {
    if ((set >> gpu & 1) != 0) {
      gpus.push_back(gpu);
    }
  }
  return gpus;
}

TEST(Search, FillsEveryLinkOfTheFixturesWithOneRingForEachLink) {
  for (const auto &[name, rings] : {std::pair{"dgx1", 6}, {"8xh100", 18}, {"8xmi300x", 7}}) {
    const Plan plan = plan_node(fixture(name), false);
    expect_sound(plan, false);
    EXPECT_EQ(plan.rings.size(), rings) << name;
    EXPECT_NEAR(total(plan.rings), plan.ring_bound, 1e-6) << name;
    EXPECT_THAT(plan.rings, testing::Each(testing::Field(&Channel::kind, PathClass::linked)));
  }
}

TEST(Search, RepeatsOneRingOnASwitch) {
  const Plan plan = plan_node(fixture("8xh100"), false);
  EXPECT_THAT(plan.rings, testing::Each(plan.rings.front()));
}

TEST(Search, SharesLinksWhereWholeRingsCannotFillThem) {
  // Of four GPUs' twelve directed links, whole rings fill only eight.
  const Plan plan = plan_node(fixture("8xmi300x"), {0, 1, 2, 3}, false);
  expect_sound(plan, false);
  EXPECT_EQ(plan.rings.size(), 6);
  EXPECT_NEAR(total(plan.rings), cut_bound(plan), 1e-6);
}

TEST(Search, UsesEveryNicFromTheGpusBesideIt) {
  for (const std::string name : {"dgx1", "8xh100", "8xmi300x"}) {
    const Plan plan = plan_node(fixture(name), true);
    expect_sound(plan, true);
    EXPECT_GE(total(plan.rings), 0.95 * plan.ring_bound) << name;
    std::set<int> used;
    for (const Channel &ring : plan.rings) {
      EXPECT_EQ(plan.from_nic[ring.gpus.front()][ring.entry_nic].kind, PathClass::pcie_switch);
      EXPECT_EQ(plan.to_nic[ring.gpus.back()][ring.exit_nic].kind, PathClass::pcie_switch);
      used.insert(ring.entry_nic);
    }
    EXPECT_EQ(used.size(), plan.nics) << name;
  }
}

TEST(Search, KeepsARingOnOneNicWhereThatCostsNothing) {
  for (const Channel &ring : plan_node(fixture("dgx1"), true).rings) {
    EXPECT_EQ(ring.entry_nic, ring.exit_nic);
  }
}

TEST(Search, KeepsToNvlinkOnEverySubsetOfTheCubeMeshThatAllowsIt) {
  const Machine machine = fixture("dgx1");
  int rings_on_nvlink = 0;
  // The mesh looks the same from every GPU, so the sets that have GPU 0 stand for all.
  for (unsigned set = 1; set < 256; set += 2) {
    SCOPED_TRACE(set);
    const Plan plan = plan_node(machine, members(set), false);
    expect_sound(plan, false);
    const bool possible = links_carry_a_ring(plan);
    for (const Channel &ring : plan.rings) {
      EXPECT_EQ(ring.kind == PathClass::linked, possible);
    }
    if (possible && total(plan.rings) < 0.9 * cut_bound(plan)) {
      EXPECT_GE(total(plan.rings), 0.9 * linear_program_bound(plan));
    }
    rings_on_nvlink += possible ? 1 : 0;
  }
  EXPECT_GT(rings_on_nvlink, 30);
}

TEST(Search, IsSoundOnRandomMeshes) {
  std::mt19937 random(4);
  for (int round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    const int gpus = 1 + static_cast<int>(random() % 12);
    Machine machine = bare_machine(gpus, round % 3 == 0 ? 2 : 1);
    const LinkType type = round % 4 < 2 ? LinkType::xgmi : LinkType::nvlink;
    for (int cell = 0; cell < gpus * gpus; ++cell) {
      if (cell / gpus < cell % gpus && random() % 2 == 0) {
        machine.bonds.push_back(
            {cell / gpus, cell % gpus, type, 1 + static_cast<int>(random() % 3), 25});
      }
    }
    const bool several_nodes = round % 2 == 1;
    const Plan plan = plan_node(machine, several_nodes);
    expect_sound(plan, several_nodes);
    if (!several_nodes && links_carry_a_ring(plan)) {
      EXPECT_EQ(plan.rings.front().kind, PathClass::linked);
    }
  }
}

TEST(Search, FillsATorusOfTheLargestSize) {
  Machine machine = bare_machine(most_gpus);
  for (int gpu = 0; gpu < most_gpus; ++gpu) {
    machine.bonds.push_back({gpu, (gpu + 8) % 64, LinkType::xgmi, 1, 50});
    machine.bonds.push_back({gpu, gpu / 8 * 8 + (gpu + 1) % 8, LinkType::xgmi, 1, 50});
  }
  const Plan plan = plan_node(machine, false);
  expect_sound(plan, false);
  EXPECT_EQ(plan.rings.front().kind, PathClass::linked);
}

TEST(Search, GivesTheSamePlanEveryTime) {
  const std::vector gpus{6, 1, 0, 3, 7};
  EXPECT_TRUE(plan_node(fixture("dgx1"), gpus, true) == plan_node(fixture("dgx1"), gpus, true));
}

TEST(Search, RefusesGpusThatAreAbsentOrRepeated) {
  const Machine machine = fixture("dgx1");
  for (const std::vector<int> &gpus : {std::vector<int>{}, {8}, {-1, 0}, {2, 2}}) {
    EXPECT_THROW(plan_node(machine, gpus, false), std::invalid_argument);
  }
}

} // namespace
