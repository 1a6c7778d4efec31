// Random calls against the reference, on each way through the engine.
#include "api/gpuccl.h"
#include "contrib/harness/mapped.hpp"
#include "test/mpi/groups.hpp"
#include "test/mpi/random_calls.hpp"
#include "test/mpi/spreads.hpp"

#include <algorithm>
#include <list>
#include <set>

namespace {

/// Whether calls are so slow that fewer must do.
bool slow() {
#ifdef __SANITIZE_ADDRESS__
  return true;
#else
  return world_size() > 4;
#endif
}

class Property : public testing::Test, protected RandomCalls {
protected:
  Spec random_spec(gpuccl_kind kind) { return RandomCalls::random_spec(kind, !net_.empty()); }

  void try_kinds(const Group &group, int first, int end, int rounds, bool in_parts = false) {
    for (int round = 0; round < scaled_down(rounds) * (end - first); ++round) {
      Spec spec = random_spec(static_cast<gpuccl_kind>(first + round % (end - first)));
      // On a graph in several parts, those would be staged.
      spec.form = in_parts && spec.form == Form::blocking && !has_displacements(spec.kind)
                      ? Form::nonblocking
                      : spec.form;
      SCOPED_TRACE(describe(spec));
      Trial trial(spec, group.ranks);
      Group::expect(trial);
      expect_path(spec, trial.reference());
      if (spec.form == Form::persistent) {
        trial.refill();
        Group::expect(trial);
      }
    }
  }

  void expect_path(const Spec &spec, const Reference &reference) const {
    const bool is_empty = spec.kind == gpuccl_allgatherv &&
                          std::ranges::max(reference.recv, {}, &Content::count).count == 0;
    const std::string path = last_path();
    if (net_.empty()) {
      EXPECT_FALSE(path.starts_with("stock") && path.ends_with("staged")) << path;
    } else if (spec.kind != gpuccl_reduce_local && !is_empty && !last_call_used(net_) &&
               !last_call_had_stages()) {
      // All else that the manual says is staged across nodes.
      EXPECT_TRUE((path.starts_with("ordered") &&
                   (spec.op == Op::avg || spec.element->narrow != nullptr)) ||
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

  Spec random_enqueued(int kind) {
    Spec spec = random_spec(static_cast<gpuccl_kind>(kind));
    spec.form = Form::enqueued;
    spec.stream = streams_.at(own_() % 2).get();
    for (Side *side : {&spec.send, &spec.recv}) {
      side->allocate = registered_ ? registered_ : allocator(static_cast<Memory>(1 + own_() % 4));
    }
    // Those that lines can hold are never shown.
    while (registered_ && (spec.count * spec.element->extent() < 150 * kib)) {
      spec.count *= 3;
    }
    return spec;
  }

  /// Each alone, then all queued, then all in a group, then that group's graph twice.
  void try_on_streams(const Group &group, int first, int end, int rounds) {
    for (int round = 0; round < scaled_down(rounds); ++round) {
      std::list<Trial> trials;
      for (int kind = first; kind < end; ++kind) {
        Spec spec = random_enqueued(kind);
        spec.stream = round % 2 == 0 ? streams_[0].get() : spec.stream;
        SCOPED_TRACE(describe(spec));
        Group::expect(trials.emplace_back(spec, group.ranks));
        paths_.insert(last_path());
      }
      const auto start_all = [&](bool grouped) {
        EXPECT_EQ(grouped ? gpuccl_group_start() : 0, 0);
        std::ranges::for_each(trials, [](Trial &trial) { EXPECT_EQ(trial.start(), MPI_SUCCESS); });
        EXPECT_EQ(grouped ? gpuccl_group_end() : 0, 0);
      };
      const auto expect_right = [&](auto start) {
        std::ranges::for_each(trials, &Trial::refill);
        start();
        for (Trial &trial : trials) {
          EXPECT_EQ(trial.wait(), MPI_SUCCESS);
          EXPECT_EQ(trial.check(), "");
        }
      };
      if (round % 2 == 1) {
        expect_right([&] { start_all(false); });
        expect_right([&] { start_all(true); });
        continue;
      }
      streams().begin_capture(streams_[0].get());
      start_all(round % 4 == 0);
      const auto graph = streams().end_capture(streams_[0].get());
      EXPECT_TRUE(program().has_only_kernels(graph->handle()));
      expect_right([&] { graph->replay(streams_[0].get()); });
      expect_right([&] { graph->replay(streams_[0].get()); });
    }
  }

  std::array<std::shared_ptr<void>, 2> streams_{streams().make_stream(), streams().make_stream()};
  Allocator registered_;
  std::set<std::string> paths_;
  /// Empty within a node.
  std::string net_;
};

TEST_F(Property, EveryCollectiveOnEveryWay) {
  for (const Way &way : ways()) {
    SCOPED_TRACE(way.name);
    try_kinds(Group(make_grid(), way.parameters), 0, gpuccl_kinds, slow() ? 3 : 10);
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

TEST_F(Property, EveryCollectiveWhereRanksOnTwoNodesShareGpus) {
  NEEDS(world_size() > 2, "needs three ranks");
  net_ = "pml";
  const Parameters layout{{"layout", "2x1"}, {"net", net_}};
  try_kinds(Group(layout), 0, gpuccl_neighbor_allgather, slow() ? 2 : 5);
  try_kinds(Group(make_shuffled(), layout), 0, gpuccl_neighbor_allgather, 2);
  try_calls_together(Group(make_grid(), layout));
}

TEST_F(Property, EveryCollectiveAcrossNodes) {
  NEEDS(world_size() > 1, "needs two ranks");
  for (const Spread &spread : spreads()) {
    SCOPED_TRACE(spread.name);
    net_ = spread.net;
    const int rounds = slow() ? 2 : 5;
    try_kinds(Group(make_grid(), spread.parameters), 0, gpuccl_kinds, rounds);
    try_kinds(Group(make_shuffled(), spread.parameters), 0, gpuccl_neighbor_allgather, rounds);
    try_kinds(Group(make_graph(spread.nodes), spread.parameters), gpuccl_neighbor_allgather,
              gpuccl_reduce_local, 2, true);
    try_calls_together(Group(make_grid(), spread.parameters));
  }
}

TEST_F(Property, EveryCollectiveOnStreams) {
  for (const char *lanes : {"auto", "3"}) {
    try_on_streams(Group(make_grid(), {{"channels", lanes}}), 0, gpuccl_reduce_local,
                   world_size() > 3 ? 2 : 4);
  }
  try_on_streams(Group(make_graph(1)), gpuccl_neighbor_allgather, gpuccl_reduce_local, 2);
  paths_.erase(path("exchange", "host")); // A rank with no neighbours.
  EXPECT_EQ(paths_, (std::set{path("direct", "arena"), path("exchange", "arena")}));
}

TEST_F(Property, EveryCollectiveOnStreamsInShownMemory) {
  NEEDS(world_size() > 1, "needs two ranks");
  registered_ = mapped_allocator(MPI_COMM_WORLD, 512 * mib);
  const Group group(make_grid(), {{"channels", "2"}});
  try_on_streams(group, 0, gpuccl_reduce_local, world_size() > 3 ? 1 : 3);
  EXPECT_GT(controls()->count("zero_copy_enqueues"), 0U);
}

TEST_F(Property, EveryCollectiveOnStreamsAcrossNodes) {
  NEEDS(world_size() > 1 && has_threads(), "needs two ranks and --threads, as in the job tests");
  for (const Spread &spread : spreads()) {
    SCOPED_TRACE(spread.name);
    net_ = spread.net;
    try_on_streams(Group(make_grid(), spread.parameters), 0, gpuccl_reduce_local, 2);
    EXPECT_TRUE(
        std::ranges::any_of(paths_, [&](const std::string &path) { return path.ends_with(net_); }));
    EXPECT_FALSE(paths_.contains(path("direct", "arena")));
  }
}

} // namespace
