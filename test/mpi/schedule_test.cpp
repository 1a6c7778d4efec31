// Schedules behind MPI's calls.
#include "test/mpi/support.hpp"

#include <algorithm>
#include <list>
#include <random>

namespace {

struct Use {
  gpuccl_kind kind;
  std::string algorithm;
};

const std::vector<Use> uses{{gpuccl_allreduce, "ring"},
                            {gpuccl_allreduce, "tree"},
                            {gpuccl_reduce, "ring"},
                            {gpuccl_reduce, "tree"},
                            {gpuccl_bcast, "ring"},
                            {gpuccl_bcast, "tree"},
                            {gpuccl_allgather, "ring"},
                            {gpuccl_allgather, "tree"},
                            {gpuccl_reduce_scatter_block, "ring"},
                            {gpuccl_reduce_scatter_block, "tree"},
                            {gpuccl_scan, "ring"},
                            {gpuccl_exscan, "ring"},
                            {gpuccl_alltoall, "pairwise"},
                            {gpuccl_alltoall, "pivot"},
                            {gpuccl_allreduce, "forest"},
                            {gpuccl_alltoall, "forest"},
                            {gpuccl_gather, "pairwise"},
                            {gpuccl_scatter, "pairwise"}};

Parameters forcing(const Use &use, Parameters more) {
  more[std::string(kind_names.at(use.kind)) + "_algorithm"] = use.algorithm;
  return more;
}

Spec random_spec(gpuccl_kind kind, std::mt19937_64 &random) {
  const size_t most = random() % 8 == 0 ? 2 * mib / world_size() : random() % 2 == 0 ? 20000 : 100;
  Spec spec = spec_of(kind, 1 + random() % (most / 4));
  spec.element =
      &element_named(std::array{"float", "double", "int8", "uint16", "int64"}.at(random() % 5));
  spec.op = spec.element->ops.at(random() % 4);
  spec.form = static_cast<Form>(random() % 3);
  spec.root = static_cast<int>(random() % 100);
  spec.in_place = random() % 2 == 0;
  const uint64_t own = mix(random(), world_rank());
  const size_t unit = random() % 3 == 0 ? spec.element->extent() : 0;
  spec.send = {allocator(static_cast<Memory>(1 + own % 3)), own / 3 % 8 * unit};
  spec.recv = {allocator(static_cast<Memory>(1 + own / 24 % 3)), own / 72 % 8 * unit};
  return spec;
}

TEST(Schedules, EveryGeneratorWithEveryProtocolAndByCopyEngine) {
  NEEDS(world_size() > 1, "needs two ranks");
  std::mt19937_64 random(11);
  for (const Use &use : uses) {
    for (const std::string protocol : {"simple", "ll", "ll128", "copied"}) {
      const bool copied = protocol == "copied";
      const std::string channels = std::to_string(1 + random() % 4);
      // Pivot needs a ring of GPUs. The others take ranks that share one, too.
      const char *layout = use.algorithm == "pivot" || random() % 3 > 0 ? "1x64" : "1x2";
      const Group group(forcing(use, {{"layout", layout},
                                      {"protocol", copied ? "auto" : protocol},
                                      {"channels", channels},
                                      {"copy_engine", copied ? "1" : "0"}}));
      const bool simple =
          copied || (protocol == "ll128" && path("", "").find("hip") != std::string::npos);
      std::string expected = path(use.algorithm, copied ? "arena+copy-engine" : "arena");
      expected.insert(expected.find("transports"),
                      "protocol=" + (simple ? "simple" : protocol) + " channels=" + channels + " ");
      for (int round = 0; round < (world_size() > 4 ? 1 : 3); ++round) {
        Spec spec = random_spec(use.kind, random);
        spec.in_place &= use.algorithm != "pivot";
        group.expect(spec, expected);
      }
    }
  }
}

TEST(Schedules, AlternateWithOtherWaysOnCommunicatorsInAnyOrder) {
  NEEDS(world_size() > 1, "needs two ranks");
  std::mt19937_64 random(12);
  std::mt19937 own(world_rank());
  const Group relayed(hand_fused({{"layout", "1x64"}, {"zero_copy", "0"}}));
  relayed.expect(spec_of(gpuccl_allreduce, 10), path("direct", "arena"));
  std::list<Group> groups;
  groups.emplace_back(
      Parameters{{"allreduce_algorithm", "ring"}, {"alltoall_algorithm", "pairwise"}});
  groups.resize(3);
  for (int round = 0; round < 4; ++round) {
    std::list<Trial> trials;
    std::vector<Trial *> order;
    const auto add = [&](const Group &group) {
      Spec spec = random_spec(main_kinds.at(random() % 2), random);
      spec.form = Form::nonblocking;
      order.push_back(&trials.emplace_back(spec, group.ranks));
    };
    std::ranges::for_each(groups, add);
    add(relayed);
    std::ranges::shuffle(order, own);
    std::ranges::for_each(order, &Trial::start);
    for (Trial &trial : trials) {
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
  }
  groups.front().expect(spec_of(gpuccl_allreduce, 10));
  EXPECT_TRUE(last_path().starts_with("ring")) << last_path();
}

TEST(Schedules, LeaveWhatTheyCannotDoToTheHandFusedKernels) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Parameters ring{
      {"layout", "1x64"}, {"allreduce_algorithm", "ring"}, {"allgather_algorithm", "ring"}};
  const Group group(ring);
  Spec spec = spec_of(gpuccl_allreduce, 100);
  spec.element = &element_named("int64");
  spec.op = Op::avg;
  group.expect(spec, path("direct", "zero-copy"));
  spec = spec_of(gpuccl_allgather, 10 * group_elements);
  spec.recv.layout = world_rank() == 1 ? Layout::vector : Layout::dense;
  group.expect(spec, path("direct", "zero-copy"));

  const Group reproducible(Parameters{{"reproducible", "1"}});
  reproducible.expect(spec_of(gpuccl_allreduce, 100), path("direct", "zero-copy"));
}

TEST(Schedules, FollowTheDefaultStream) {
  NEEDS(world_size() > 1, "needs two ranks");
  const Group group({{"layout", "1x64"}, {"allreduce_algorithm", "ring"}});
  group.expect(spec_of(gpuccl_allreduce, 5000));
  for (const Form form : {Form::blocking, Form::nonblocking}) {
    Trial trial({.count = 5000, .form = form}, group.ranks);
    const Region input = world_rank() == 1 ? delay_input(trial) : Region();
    Group::expect(trial);
    EXPECT_TRUE(last_path().starts_with("ring"));
  }
}

} // namespace
