// The cost model and the generators on the plans of real machines.
#include "plan/algorithms/chooser.hpp"
#include "plan/schedule/verify.hpp"
#include "test/schedule/support.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

namespace gpuccl::planner {
namespace {

Choice choice_on(const std::string &file, gpuccl_kind kind, size_t bytes,
                 const Allowed &allowed = {}) {
  const topo::Plan plan = topo::plan_node(topo::read_machine(file), false);
  const Chooser chooser(plan, Placement::regular(1, plan.gpus));
  return chooser.choose(kind, bytes, allowed).value_or(Choice{});
}

TEST(RealMachines, RingAllreduceIsWithin15PercentOfPublishedFigures) {
  for (const auto &[name, bus_gbps] : {std::pair("8xmi300x.xml", 319), {"8xh100.xml", 370}}) {
    const size_t bytes = 8192 * mib;
    const Choice ring = choice_on(own_machine(name), gpuccl_allreduce, bytes, {&ring_method});
    EXPECT_NEAR(1.75 * bytes / 1000 / ring.microseconds, bus_gbps, 0.15 * bus_gbps) << name;
  }
}

TEST(RealMachines, TakeDirectOnAFullMeshOrASwitch) {
  for (const char *name : {"8xmi300x.xml", "8xh100.xml"}) {
    for (const size_t bytes : {size_t{8}, mib, 1024 * mib}) {
      EXPECT_EQ(choice_on(own_machine(name), gpuccl_allreduce, bytes).method, &direct_method);
      EXPECT_EQ(choice_on(own_machine(name), gpuccl_alltoall, bytes).method, &direct_method);
    }
  }
}

TEST(RealMachines, TakePivotOnTheCubeMesh) {
  EXPECT_EQ(choice_on(own_machine("dgx1.xml"), gpuccl_alltoall, 16 * mib).method, &pivot_method);
}

TEST(RealMachines, TakePivotOn16GpusInAPartialMesh) {
  if (!exists(real_data())) {
    GTEST_SKIP() << no_real_data;
  }
  EXPECT_EQ(choice_on(real_data() / "rccl/topo/topo_16p1h.xml", gpuccl_alltoall, 16 * mib).method,
            &pivot_method);
}

TEST(RealMachines, GetProvenSchedulesForWhatTheModelChooses) {
  for (const char *name : {"8xmi300x.xml", "8xh100.xml", "dgx1.xml"}) {
    for (const int nodes : {1, 3}) {
      const topo::Plan plan = topo::plan_node(topo::read_machine(own_machine(name)), nodes > 1);
      const Placement placement = Placement::regular(nodes, plan.gpus);
      const Chooser chooser(plan, placement);
      for (const gpuccl_kind kind : scheduled_kinds) {
        for (const size_t bytes : {size_t{64}, 64 * mib}) {
          const std::vector<Choice> choices = chooser.candidates(kind, bytes);
          const Choice &choice = choices.at(choices.at(0).method == &direct_method ? 1 : 0);
          const Task task{plan, placement, kind, 5, true, choice.channels};
          EXPECT_NO_THROW(verify(all_parts(*choice.method, task)))
              << name << ": " << describe(*choice.method, task);
        }
      }
    }
  }
}

} // namespace
} // namespace gpuccl::planner
