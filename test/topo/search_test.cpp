#include "test/topo/bounds.hpp"
#include "test/topo/support.hpp"

#include <map>
#include <numeric>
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

/// Its links are those of some random rings, so each of those and its opposite together fill them.
/// Every two GPUs share a switch with a NIC that is faster than a link.
Machine overlay(int gpus, int rings, std::mt19937 &random) {
  constexpr double rate = 63;
  Machine machine;
  for (int gpu = 0, above = none; gpu < gpus; ++gpu) {
    if (gpu % 2 == 0) {
      above = machine.add({DeviceKind::pcie_switch, "", machine.cpu("0"), rate});
      machine.nics.push_back({machine.add({DeviceKind::adapter, "", above, rate}), "nic", 50});
    }
    machine.gpus.push_back({machine.add({DeviceKind::gpu, "", above, rate})});
  }
  std::vector<int> order(gpus);
  std::iota(order.begin(), order.end(), 0);
  std::map<std::pair<int, int>, int> links;
  for (int ring = 0; ring < rings; ++ring) {
    std::ranges::shuffle(order, random);
    for (int hop = 0; hop < gpus; ++hop) {
      ++links[std::minmax(order[hop], order[(hop + 1) % gpus])];
    }
  }
  for (const auto &[ends, count] : links) {
    machine.bonds.push_back({ends.first, ends.second, LinkType::xgmi, count, 50});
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

TEST(Search, KeepsTheNaturalOrderOnASwitch) {
  for (const bool several_nodes : {false, true}) {
    for (const Machine &machine : {fixture("8xh100"), switched_machine(5, 25).machine}) {
      const Plan plan = plan_node(machine, several_nodes);
      for (const auto &channels : {plan.rings, plan.trees}) {
        for (Channel channel : channels) {
          std::rotate(channel.gpus.begin(), std::ranges::find(channel.gpus, 0), channel.gpus.end());
          EXPECT_TRUE(std::ranges::is_sorted(channel.gpus)) << testing::PrintToString(channel.gpus);
        }
      }
    }
  }
}

TEST(Search, ReachesTheOptimumOfOverlaidRings) {
  std::mt19937 random(7);
  for (int gpus = 5; gpus <= 32; ++gpus) {
    for (const int rings : {2, 3, 4}) {
      const Plan plan = plan_node(overlay(gpus, rings, random), false);
      expect_sound(plan, false);
      const double optimum = 2 * rings * 50 * traits_of(LinkType::xgmi).efficiency;
      EXPECT_GE(total(plan.rings), 0.95 * optimum) << rings << " rings of " << gpus;
    }
  }
}

TEST(Search, ReachesTheLinearProgramsBoundAcrossNodes) {
  std::mt19937 random(8);
  for (const int gpus : {5, 6, 7, 8, 9, 10, 13, 16, 21, 27, 32}) {
    for (const int rings : {2, 3}) {
      const Plan plan = plan_node(overlay(gpus, rings, random), true);
      expect_sound(plan, true);
      // A ring takes one link fewer than there are GPUs. No linear program gives more than that.
      const double of_links =
          2 * rings * 50 * traits_of(LinkType::xgmi).efficiency * gpus / (gpus - 1);
      const double bound = gpus <= 10 ? linear_program_bound(plan) : of_links;
      EXPECT_THAT(total(plan.rings) / bound, testing::AllOf(testing::Ge(0.95), testing::Le(1.0001)))
          << rings << " rings of " << gpus;
    }
  }
}

TEST(Search, PassesAGpusPartitionsInARow) {
  Machine machine = fixture("8xmi300x");
  const std::vector<Gpu> whole = machine.gpus;
  while (machine.gpus.size() < most_gpus) {
    machine.gpus.insert(machine.gpus.end(), whole.begin(), whole.end());
  }
  for (const bool several_nodes : {false, true}) {
    const Plan plan = plan_node(machine, several_nodes);
    expect_sound(plan, several_nodes);
    EXPECT_NEAR(total(plan.rings), total(plan_node(fixture("8xmi300x"), several_nodes).rings),
                1e-6);
  }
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
  EXPECT_GE(total(plan.rings), 0.75 * plan.ring_bound);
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
