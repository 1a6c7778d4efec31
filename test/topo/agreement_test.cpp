#include "test/topo/support.hpp"
#include "topo/agreement.hpp"

namespace {

/// Settles as each rank would, whatever the order of the summaries, and expects one result.
Plan settled(const std::vector<Plan> &plans) {
  std::vector<Summary> all(plans.size());
  std::ranges::transform(plans, all.begin(), summarise);
  Plan first = settle(plans.front(), all);
  for (const Plan &own : plans) {
    std::rotate(all.begin(), all.begin() + 1, all.end());
    EXPECT_TRUE(settle(own, all) == first);
  }
  return first;
}

TEST(Agreement, KeepsThePlanOfEqualNodes) {
  const Plan plan = plan_node(fixture("dgx1"), true);
  // Bus ids and names are no part of a plan.
  const std::string other = replaced(xml::read_text(fixture_path("dgx1")), "0000:", "0001:");
  EXPECT_TRUE(settled({plan, plan_node(parse_machine(other, ""), true)}) == plan);
}

TEST(Agreement, KeepsTheOrdersButNotTheBandwidthWhenANodeLosesANic) {
  Machine damaged = fixture("dgx1");
  damaged.nics.pop_back();
  const Plan slow = plan_node(damaged, true);
  const Plan plan = settled({plan_node(fixture("dgx1"), true), slow});
  expect_sound(plan, true);
  EXPECT_EQ(plan.nics, 3);
  EXPECT_NEAR(total(plan.rings), total(slow.rings), 1e-3);
  EXPECT_EQ(plan.rings.back().gpus, slow.rings.back().gpus);
}

TEST(Agreement, HasTheMostGpusAndTheFewestAbilities) {
  const std::vector plans{plan_node(fixture("8xh100"), {3}, true),
                          plan_node(fixture("8xmi300x"), true),
                          plan_node(fixture("dgx1"), {0, 1, 7}, true)};
  const Plan plan = settled(plans);
  expect_sound(plan, true);
  EXPECT_EQ(plan.gpus, 8);
  EXPECT_EQ(plan.abilities, (Abilities{false, false, false}));
  EXPECT_EQ(plan.path(0, 1).kind, PathClass::sockets);
  for (const Plan &own : plans) {
    EXPECT_LE(total(plan.rings), total(own.rings) * 1.0001);
  }
}

TEST(Agreement, SettlesRanksOfOneNodeThatSeeItDifferently) {
  const Plan plan =
      settled({plan_node(fixture("8xh100"), false), plan_node(fixture("dgx1"), false)});
  expect_sound(plan, false);
  EXPECT_FALSE(plan.abilities.whole_lines);
}

TEST(Agreement, SummariesTellHowRingsMeetTheNetwork) {
  EXPECT_EQ(summarise(plan_node(fixture("dgx1"), false)).pattern, Pattern::one_node);
  EXPECT_EQ(summarise(plan_node(fixture("dgx1"), true)).pattern, Pattern::same_nic);
  EXPECT_EQ(summarise(plan_node(fixture("8xh100"), true)).pattern, Pattern::cross_nic);
}

} // namespace
