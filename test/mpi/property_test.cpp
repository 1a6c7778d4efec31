// Random calls against the reference: collective, form, type, op, count, layout and memory kind.
#include "test/mpi/groups.hpp"
#include "test/mpi/spreads.hpp"

#include <algorithm>
#include <list>
#include <random>

namespace {

class Property : public testing::Test {
protected:
  /// TEST_SEED picks other cases.
  Property()
      : common_(std::getenv("TEST_SEED") != nullptr ? std::stoull(std::getenv("TEST_SEED")) : 1),
        own_(mix(common_(), world_rank())) {}

  Spec random_spec(gpuccl_kind kind) {
    Spec spec{.kind = kind, .seed = common_()};
    do {
      spec.element = &elements().at(common_() % elements().size());
      spec.op = spec.element->ops.at(common_() % spec.element->ops.size());
    } while (reduces(kind) && spec.op == Op::matrix);
    const bool derived = !reduces(kind) && common_() % 2 == 0;
    // A large sum of narrow floats across nodes rounds at each hop, and the reference only once.
    const bool may_be_large = net_.empty() || !spec.element->narrow || spec.op != Op::sum;
    const size_t most_bytes = !may_be_large         ? 600
                              : common_() % 16 == 0 ? 3 * mib / world_size()
                              : common_() % 3 == 0  ? 100 * kib
                                                    : 600;
    const size_t unit = derived ? group_elements : 1;
    spec.count = (1 + common_() % (1 + most_bytes / spec.element->extent() / unit)) * unit;
    spec.form = static_cast<Form>(common_() % 3);
    spec.root = static_cast<int>(common_() % 100);
    spec.in_place = common_() % 3 == 0;
    spec.uneven = common_() % 2 == 0;
    spec.extreme = true;
    // The root's blocks may all be empty, or not matter to the others.
    const uint64_t mixing = common_() % (spec.uneven || kind >= gpuccl_neighbor_allgather ? 2 : 3);
    const bool unaligned = common_() % 3 == 0;
    for (Side *side : {&spec.send, &spec.recv}) {
      // Were all on the host, the stock component would get large calls, and it has faults.
      const bool plain = mixing == 0 || world_rank() == spec.root % world_size();
      side->allocate = allocator(plain         ? Memory::device
                                 : mixing == 1 ? static_cast<Memory>(1 + own_() % 3)
                                               : static_cast<Memory>(own_() % 5));
      side->layout = derived ? static_cast<Layout>(own_() % 5) : Layout::dense;
      side->misalignment =
          unaligned ? own_() % 16 * (own_() % 4 == 0 ? 1 : spec.element->extent()) : 0;
    }
    return spec;
  }

  void try_kinds(const Group &group, int first, int end, int rounds, bool in_parts = false) {
    for (int round = 0; round < rounds * (end - first); ++round) {
      Spec spec = random_spec(static_cast<gpuccl_kind>(first + round % (end - first)));
      // On a graph in several parts, those would be staged.
      spec.form = in_parts && spec.form == Form::blocking && !has_displacements(spec.kind)
                      ? Form::nonblocking
                      : spec.form;
      SCOPED_TRACE(describe(spec));
      Trial trial(spec, group.ranks);
      Group::expect(trial);
      expect_path(spec);
      if (spec.form == Form::persistent) {
        trial.refill();
        Group::expect(trial);
      }
    }
  }

  void expect_path(const Spec &spec) const {
    const std::string path = last_path();
    if (net_.empty()) {
      EXPECT_FALSE(path.starts_with("stock") && path.ends_with("staged")) << path;
    } else if (spec.kind != gpuccl_reduce_local && !last_call_used(net_)) {
      // All else that the manual says is staged across nodes.
      EXPECT_TRUE((path.starts_with("ordered") && (spec.op == Op::avg || spec.element->narrow)) ||
                  (spec.kind == gpuccl_reduce_scatter && spec.uneven))
          << path;
    }
  }

  void try_calls_together(const Group &group) {
    std::list<Trial> trials;
    for (int kind = 0; kind < gpuccl_reduce_local; ++kind) {
      Spec spec = random_spec(static_cast<gpuccl_kind>(kind));
      spec.form = spec.form == Form::blocking ? Form::nonblocking : spec.form;
      trials.emplace_back(spec, group.ranks);
    }
    std::ranges::for_each(trials, &Trial::start);
    for (Trial &trial : trials) {
      EXPECT_EQ(trial.wait(), MPI_SUCCESS);
      EXPECT_EQ(trial.check(), "");
    }
  }

  /// Empty within a node.
  std::string net_;
  std::mt19937_64 common_;
  std::mt19937_64 own_;
};

TEST_F(Property, EveryCollectiveOnEveryWay) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    try_kinds(Group(make_grid(), way.parameters), 0, gpuccl_kinds, world_size() > 4 ? 3 : 10);
  }
}

TEST_F(Property, RunsOfCallsThatShareLaunches) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    try_calls_together(Group(make_grid(), way.parameters));
  }
}

TEST_F(Property, NeighboursOnRandomGraphs) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const std::vector<Way> all = ways();
    try_kinds(Group(make_graph(seed), all.at(seed % all.size()).parameters),
              gpuccl_neighbor_allgather, gpuccl_reduce_local, 4, true);
  }
  try_kinds(Group(make_ring_from(0)), gpuccl_neighbor_allgather, gpuccl_reduce_local, 6);
}

TEST_F(Property, EveryCollectiveAcrossNodes) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const Spread &spread : spreads()) {
    SCOPED_TRACE(spread.name);
    net_ = spread.net;
    const int rounds = world_size() > 4 ? 2 : 5;
    try_kinds(Group(make_grid(), spread.parameters), 0, gpuccl_kinds, rounds);
    try_kinds(Group(make_shuffled(), spread.parameters), 0, gpuccl_neighbor_allgather, rounds);
    try_kinds(Group(make_graph(spread.nodes), spread.parameters), gpuccl_neighbor_allgather,
              gpuccl_reduce_local, 2, true);
    try_calls_together(Group(make_grid(), spread.parameters));
  }
}

} // namespace
