#include "test/topo/support.hpp"

#include <map>

namespace {

TEST(Paths, OnTheCubeMeshRelayThroughAGpuOfTheCommunicator) {
  const Machine machine = fixture("dgx1");
  const Plan plan = plan_node(machine, false);
  EXPECT_EQ(plan.path(0, 3).kind, PathClass::linked);
  EXPECT_DOUBLE_EQ(plan.path(0, 3).bandwidth, 2 * plan.path(0, 1).bandwidth);

  // GPUs 3 and 4 both join 0 and 7, but only 4 does so with two links on each side.
  const Path &relayed = plan.path(0, 7);
  EXPECT_EQ(relayed.kind, PathClass::forwarded);
  EXPECT_EQ(relayed.relay, 4);
  EXPECT_FALSE(relayed.peer_writes);
  EXPECT_THAT(relayed.links, ElementsAre(plan.path(0, 4).links[0], plan.path(4, 7).links[0]));
  EXPECT_EQ(plan.unrelayed(0, 7).kind, PathClass::sockets);
  EXPECT_EQ(plan.abilities, (Abilities{false, false, false}));

  EXPECT_EQ(plan_node(machine, {7, 3, 0}, false).path(2, 0).relay, 1);
  EXPECT_EQ(plan_node(machine, {0, 7}, false).path(0, 1).relay, none);
}

TEST(Paths, OverXgmiAreForwardedByTheHardware) {
  const Plan plan = plan_node(fixture("hwloc-hive"), {0, 2}, false);
  const Path &path = plan.path(0, 1);
  EXPECT_EQ(path.kind, PathClass::forwarded);
  EXPECT_EQ(path.links.size(), 2);
  EXPECT_EQ(path.relay, none);
  EXPECT_TRUE(path.peer_writes);
  EXPECT_EQ(plan.rings.front().kind, PathClass::forwarded);
}

TEST(Paths, ThroughASwitchShareTheSendersLinks) {
  const Plan plan = plan_node(fixture("8xh100"), false);
  EXPECT_EQ(plan.path(0, 1).links.front(), plan.path(0, 2).links.front());
  EXPECT_NE(plan.path(0, 1).links.back(), plan.path(0, 2).links.back());
  EXPECT_NE(plan.path(0, 1).links.front(), plan.path(1, 0).links.back());
}

TEST(Paths, ToNicsHaveTheClassOfTheirHighestTurn) {
  const Plan plan = plan_node(fixture("dgx1"), true);
  EXPECT_EQ(plan.to_nic[0][0].kind, PathClass::pcie_switch);
  EXPECT_EQ(plan.to_nic[0][1].kind, PathClass::host_bridge);
  EXPECT_EQ(plan.to_nic[0][2].kind, PathClass::sockets);
  EXPECT_EQ(plan.links[plan.to_nic[0][0].links.back()].type, LinkType::network);
  EXPECT_EQ(plan.links[plan.from_nic[0][0].links.front()].type, LinkType::network);
}

TEST(Paths, ToANicThatCannotReachGpuMemoryPassTheHost) {
  const std::string text = xml::read_text(fixture_path("dgx1"));
  const Plan plan = plan_node(parse_machine(replaced(text, R"(gdr="1")", R"(gdr="0")"), ""), true);
  EXPECT_EQ(plan.to_nic[0][0].kind, PathClass::host_bridge);
  EXPECT_FALSE(plan.to_nic[0][0].peer_writes);
  expect_sound(plan, true);
}

TEST(Abilities, AllowLl128OnlyOnNvlinkWithinANode) {
  EXPECT_EQ(plan_node(fixture("8xh100"), false).abilities, (Abilities{true, true, true}));
  EXPECT_FALSE(plan_node(fixture("8xh100"), true).abilities.whole_lines);
  EXPECT_EQ(plan_node(fixture("8xmi300x"), false).abilities, (Abilities{false, true, true}));
  EXPECT_TRUE(plan_node(fixture("dgx1"), {0, 1, 2, 3}, false).abilities.whole_lines);
}

TEST(Nics, AreDealtEvenlyToTheirNearestGpus) {
  using Nics = std::vector<std::vector<int>>;
  EXPECT_EQ(plan_node(fixture("dgx1"), true).nics_of_gpu,
            (Nics{{0}, {0}, {1}, {1}, {2}, {2}, {3}, {3}}));
  const Machine hive = fixture("hwloc-hive");
  EXPECT_EQ(plan_node(hive, true).nics_of_gpu, (Nics{{0}, {1}, {0}, {1}}));
  // A communicator of other GPUs starts at another NIC.
  EXPECT_EQ(plan_node(hive, {0}, true).nics_of_gpu, (Nics{{0, 1}}));
  EXPECT_EQ(plan_node(hive, {1}, true).nics_of_gpu, (Nics{{1, 0}}));
}

// Field fault: traffic piles onto half of the NICs where each rank sees only its own GPU.
TEST(Paths, RanksThatSeeOneGpuEachUseEveryNicOnce) {
  for (const char *name : {"8xh100", "8xmi300x"}) {
    const Machine whole = fixture(name);
    std::multiset<std::string> used;
    std::map<std::string, int> on_numa_node;
    for (const Gpu &gpu : whole.gpus) {
      const LocalMachine seen = complete_machine(whole, {{{whole.devices[gpu.device].id}}});
      const NearNics near = near_nics(seen.machine, seen.gpus.at(0));
      used.insert(near.names.begin(), near.names.end());
      ++on_numa_node[near.numa_node];
    }
    EXPECT_EQ(used.size(), 8U);
    EXPECT_EQ(std::set(used.begin(), used.end()).size(), 8U);
    EXPECT_EQ(on_numa_node, (std::map<std::string, int>{{"0", 4}, {"1", 4}}));
  }
}

} // namespace
