// Trees are taken out one at a time and grown again by the cheapest hops. A link's price rises ever
// more steeply with its load, so they move off the busiest links.
#include "plan/algorithms/tree_packing.hpp"

#include "plan/schedule/buffers.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

namespace gpuccl::planner {
namespace {

using topo::none;

constexpr int passes = 12;
/// Of two ways that load the links alike, the one with fewer messages in a row wins.
constexpr double hop_price = 1e-9;

std::vector<PackedTree> trees_for(const Task &task, int parts) {
  const int ranks = task.placement.ranks();
  const bool from_each = has_block_for_each_rank(task.kind) && task.kind != gpuccl_scatter;
  const bool to_each = task.kind == gpuccl_alltoall || task.kind == gpuccl_scatter;
  std::vector<PackedTree> trees;
  for (int root = 0; root < (from_each ? ranks : 1); ++root) {
    for (int target = 0; target < (to_each ? ranks : 1); ++target) {
      for (int part = 0; part < parts; ++part) {
        trees.push_back({from_each             ? root
                         : has_root(task.kind) ? task.root
                                               : part % ranks,
                         to_each                      ? target
                         : task.kind == gpuccl_gather ? task.root
                                                      : none,
                         part});
      }
    }
  }
  return trees;
}

class Packer {
public:
  explicit Packer(const Task &task)
      : links_(task.plan.links), ranks_(task.placement.ranks()), hops_(size_t{1} * ranks_ * ranks_),
        loads_(links_.size()), prices_(links_.size()) {
    const topo::PathClass worst = worst_useful_path(task.plan);
    for (int parent = 0; parent < ranks_; ++parent) {
      for (int child = 0; child < ranks_; ++child) {
        const int above = task.placement.seat(parent).gpu;
        const int below = task.placement.seat(child).gpu;
        Hop &hop = hops_[parent * ranks_ + child];
        for (const auto &[used, path] :
             {std::pair{falls(task.kind), &task.plan.unrelayed(above, below)},
              {rises(task.kind), &task.plan.unrelayed(below, above)}}) {
          if (used) {
            hop.links.insert(hop.links.end(), path->links.begin(), path->links.end());
            hop.shunned |= path->kind > worst;
          }
        }
      }
    }
  }

  std::vector<PackedTree> pack(std::vector<PackedTree> trees) {
    std::vector<PackedTree> best;
    double least = HUGE_VAL;
    for (int pass = 0; pass < passes; ++pass) {
      for (size_t link = 0; link < links_.size(); ++link) {
        price(link);
      }
      for (PackedTree &tree : trees) {
        for (const PackedTree::Edge edge : std::exchange(tree.edges, {})) {
          load(edge, -1);
        }
        tree.target == none ? span(tree) : reach(tree);
      }
      double busiest = 0;
      for (size_t link = 0; link < links_.size(); ++link) {
        busiest = std::max(busiest, loads_[link] / links_[link].capacity);
      }
      if (busiest < least) {
        least = busiest;
        best = trees;
      }
      scale_ = least;
      power_ = std::min(2 + 3 * pass, 24);
    }
    return best;
  }

private:
  struct Hop {
    std::vector<int> links;
    bool shunned = false;
  };

  /// What one more part on it adds to the sum of the links' loads, each to that power.
  void price(size_t link) {
    const double unit = 1 / (links_[link].capacity * scale_);
    prices_[link] =
        std::pow((loads_[link] + 1) * unit, power_) - std::pow(loads_[link] * unit, power_);
  }
  void load(PackedTree::Edge edge, int parts) {
    for (const int link : hops_[edge.parent * ranks_ + edge.child].links) {
      loads_[link] += parts;
      price(link);
    }
  }
  [[nodiscard]] double price_of(int parent, int child) const {
    const Hop &hop = hops_[parent * ranks_ + child];
    double sum = hop.shunned ? 1e200 : hop_price;
    for (const int link : hop.links) {
      sum += prices_[link];
    }
    return sum;
  }

  /// Prim's method, with prices that follow the tree's own hops, as these may share links.
  void span(PackedTree &tree) {
    std::vector<int> depths(ranks_, none);
    depths[tree.root] = 0;
    for (int joined = 1; joined < ranks_; ++joined) {
      PackedTree::Edge next{};
      double cheapest = HUGE_VAL;
      for (int parent = 0; parent < ranks_; ++parent) {
        for (int child = 0; depths[parent] != none && child < ranks_; ++child) {
          const double price = depths[child] == none
                                   ? price_of(parent, child) * (1 + 0.01 * depths[parent])
                                   : HUGE_VAL;
          if (price < cheapest) {
            cheapest = price;
            next = {parent, child};
          }
        }
      }
      depths[next.child] = depths[next.parent] + 1;
      load(tree.edges.emplace_back(next), 1);
    }
  }

  /// Dijkstra's.
  void reach(PackedTree &tree) {
    std::vector<double> open(ranks_, HUGE_VAL);
    std::vector<int> parents(ranks_, none);
    uint64_t closed = 0;
    open[tree.root] = 0;
    for (int at = tree.root; at != tree.target;
         at = static_cast<int>(std::ranges::min_element(open) - open.begin())) {
      closed |= uint64_t{1} << at;
      const double here = std::exchange(open[at], HUGE_VAL);
      for (int next = 0; next < ranks_; ++next) {
        if (const double price = (closed >> next & 1) == 0 ? here + price_of(at, next) : HUGE_VAL;
            price < open[next]) {
          open[next] = price;
          parents[next] = at;
        }
      }
    }
    for (int at = tree.target; at != tree.root; at = parents[at]) {
      load(*tree.edges.insert(tree.edges.begin(), {parents[at], at}), 1);
    }
  }

  const std::vector<topo::Link> &links_;
  int ranks_;
  std::vector<Hop> hops_;
  std::vector<int> loads_;
  std::vector<double> prices_;
  double scale_ = 1;
  int power_ = 2;
};

} // namespace

// The cost model and the generator ask for the same one several times in a row.
std::shared_ptr<const std::vector<PackedTree>> pack_trees(const Task &task, int parts) {
  struct Packing {
    std::vector<int> key;
    std::vector<topo::Link> links;
    std::vector<std::vector<topo::Path>> paths;
    std::shared_ptr<const std::vector<PackedTree>> trees;
  };
  static std::mutex mutex;
  // Never destroyed: a program may call MPI from an exit handler.
  static Packing &last = *new Packing;
  const std::lock_guard lock(mutex);
  std::vector<int> key{task.kind, has_root(task.kind) ? task.root : 0, parts};
  for (int rank = 0; rank < task.placement.ranks(); ++rank) {
    key.push_back(task.placement.seat(rank).gpu);
  }
  if (key != last.key || task.plan.links != last.links || task.plan.unrelayed_paths != last.paths) {
    last = {key, task.plan.links, task.plan.unrelayed_paths,
            std::make_shared<std::vector<PackedTree>>(Packer(task).pack(trees_for(task, parts)))};
  }
  return last.trees;
}

topo::PathClass worst_useful_path(const topo::Plan &plan) {
  std::vector<int> joined{0};
  for (size_t next = 0; next < joined.size(); ++next) {
    for (int gpu = 0; gpu < plan.gpus; ++gpu) {
      if (plan.unrelayed(joined[next], gpu).kind <= topo::PathClass::forwarded &&
          std::ranges::count(joined, gpu) == 0) {
        joined.push_back(gpu);
      }
    }
  }
  return std::ssize(joined) == plan.gpus ? topo::PathClass::forwarded : topo::PathClass::sockets;
}

} // namespace gpuccl::planner
