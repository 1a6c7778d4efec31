// Every part of every block has a tree of its own, packed into the links of a node that rings
// cannot fill. A rank has one lane for each child in each tree, with a single step, so slices flow
// through all trees at once.
#include "plan/algorithms/tree_packing.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>
#include <map>

namespace gpuccl::planner {
namespace {

/// An Alltoall's trees grow with the square of the ranks.
constexpr int most_ranks = 32;

int parts_of(const Task &task) {
  return std::max(1, task.channels / most_blocks(task.kind, task.placement.ranks()));
}

/// One tree in one direction. Falling data enters a rank's first lane, and rising data leaves from
/// its last.
struct Sweep {
  Sweep(const PackedTree &tree, bool rising, std::vector<int> &lanes_taken)
      : tree(tree), rising(rising), children(lanes_taken.size()), first_lanes(lanes_taken) {
    for (const auto &[parent, child] : tree.edges) {
      ++children[parent];
    }
    lanes_taken[tree.root] += width(tree.root);
    for (const auto &[parent, child] : tree.edges) {
      lanes_taken[child] += width(child);
    }
  }

  [[nodiscard]] int width(int rank) const { return std::max(children[rank], 1); }

  const PackedTree &tree;
  bool rising;
  std::vector<int> children;
  std::vector<int> first_lanes;
};

/// Returns each rank's lanes.
template <class Visit> std::vector<int> for_each_sweep(const Task &task, Visit visit) {
  std::vector<int> lanes(task.placement.ranks());
  const auto trees = pack_trees(task, parts_of(task));
  for (const PackedTree &tree : *trees) {
    for (const bool rising : {true, false}) {
      if (rising ? rises(task.kind) : falls(task.kind)) {
        visit(Sweep(tree, rising, lanes));
      }
    }
  }
  return lanes;
}

class ForestSteps {
public:
  explicit ForestSteps(Schedule &part) : part_(part), shape_(part.shape) {}

  void add(const Sweep &sweep) {
    const int rank = part_.rank;
    const bool is_root = rank == sweep.tree.root;
    if (!is_root && std::ranges::count(sweep.tree.edges, rank, &PackedTree::Edge::child) == 0) {
      return;
    }
    const int first = sweep.first_lanes[rank];
    const int last = first + sweep.width(rank) - 1;
    part_.lanes.resize(last + 1, Lane{{}, {}, sweep.tree.part, {}});
    connect(sweep);
    // In place, a rank's input must be read before the result that takes its room is written.
    const int turn = sweep.rising ? int{is_root} : 2 + int{!is_root};
    for (int lane = first; lane <= last; ++lane) {
      const Lane &ends = part_.lanes[lane];
      Action step = sweep.rising ? rise(sweep.tree, lane == first, lane == last)
                                 : fall(sweep.tree, lane == first);
      step.receive(ends.from.rank != LaneAddress::no_rank);
      steps_.emplace(turn, std::pair(lane, step.send(ends.to.rank != LaneAddress::no_rank)));
    }
  }

  void finish() {
    LaneWriter writer(part_);
    for (const auto &[turn, step] : steps_) {
      writer.add(step.first, step.second);
    }
  }

private:
  void connect(const Sweep &sweep) {
    std::vector<int> next = sweep.first_lanes;
    for (const auto &[parent, child] : sweep.tree.edges) {
      const LaneAddress above{parent, next[parent]++};
      const LaneAddress below{child, sweep.first_lanes[child] +
                                         (sweep.rising ? sweep.width(child) - 1 : 0)};
      const auto [from, to] = sweep.rising ? std::pair(below, above) : std::pair(above, below);
      if (from.rank == part_.rank) {
        part_.lanes[from.lane].to = to;
      } else if (to.rank == part_.rank) {
        part_.lanes[to.lane].from = from;
      }
    }
  }

  /// Each lane adds a child's message to what the one before it has left in scratch.
  [[nodiscard]] Action rise(const PackedTree &tree, bool is_first, bool is_last) const {
    const int block = has_block_for_each_rank(shape_.kind) ? tree.root : 0;
    const ChunkIndex sum = chunk_of(shape_, Area::scratch, block, tree.part);
    return Action()
        .read(is_first ? chunk_of(shape_, Area::input, block, tree.part) : sum)
        .write(is_last ? chunk_of(shape_, Area::output, 0, tree.part) : sum,
               !is_last || part_.rank == tree.root);
  }

  [[nodiscard]] Action fall(const PackedTree &tree, bool is_first) const {
    const gpuccl_kind kind = shape_.kind;
    const bool is_root = part_.rank == tree.root;
    const bool by_target = kind == gpuccl_alltoall || kind == gpuccl_scatter;
    const bool by_root = has_block_for_each_rank(kind) && kind != gpuccl_scatter;
    const ChunkIndex result = chunk_of(shape_, Area::output, by_root ? tree.root : 0, tree.part);
    return Action()
        .read(is_root && kind != gpuccl_allreduce
                  ? chunk_of(shape_, Area::input, by_target ? tree.target : 0, tree.part)
                  : result,
              is_root || !is_first)
        .write(result, is_first && (tree.target == topo::none || tree.target == part_.rank));
  }

  Schedule &part_;
  const ScheduleShape &shape_;
  std::multimap<int, std::pair<int, Step>> steps_;
};

void write(const Task &task, Schedule &part) {
  part.shape.block_chunks = parts_of(task);

  ForestSteps steps(part);
  for_each_sweep(task, [&](const Sweep &sweep) { steps.add(sweep); });
  steps.finish();
}

Effort effort(const Task &task) {
  int height = 0;
  const std::vector<int> lanes = for_each_sweep(task, [&](const Sweep &sweep) {
    std::vector<int> depths(task.placement.ranks());
    for (const auto &[parent, child] : sweep.tree.edges) {
      height = std::max(height, depths[child] = depths[parent] + 1);
    }
  });
  Effort effort{std::ranges::max(lanes), task.kind == gpuccl_allreduce ? 2 * height : height, 0, 1,
                1.0 / parts_of(task)};
  effort.scratch_chunks =
      rises(task.kind) ? parts_of(task) * most_blocks(task.kind, task.placement.ranks()) : 0;
  return effort;
}

bool can_do(const Task &task) {
  return !is_prefix(task.kind) && task.placement.nodes() == 1 &&
         task.placement.ranks() <= most_ranks;
}

void add_traffic(const Task &task, Traffic &traffic) {
  for_each_sweep(task, [&](const Sweep &sweep) {
    for (const auto &[parent, child] : sweep.tree.edges) {
      traffic.add(sweep.rising ? child : parent, sweep.rising ? parent : child,
                  1.0 / parts_of(task));
    }
  });
}

} // namespace

const Method forest_method{"forest", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
