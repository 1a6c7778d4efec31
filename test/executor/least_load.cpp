// Give each link a price. The busiest link's load is then at least the price of the cheapest way to
// do the collective, over the worth of all links. That holds for any prices, so the way that they
// are found needs no trust.
#include "test/executor/least_load.hpp"

#include "plan/algorithms/tree_packing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace {

using namespace gpuccl;

struct Hop {
  int from;
  int to;
  double price;
  const std::vector<int> *links;
};

using Hops = std::vector<Hop>;

/// By GPU, the hop that leads to it from the root's side. It is Edmonds' method.
std::vector<int> cheapest_tree(const Hops &hops, int gpus, int root) {
  std::vector<int> entries(gpus, -1);
  for (int hop = 0; hop < std::ssize(hops); ++hop) {
    const Hop &way = hops[hop];
    if (way.to != root && way.from != way.to &&
        (entries[way.to] < 0 || way.price < hops[entries[way.to]].price)) {
      entries[way.to] = hop;
    }
  }
  for (int start = 0; start < gpus; ++start) {
    int at = start;
    for (int steps = 0; steps < gpus && entries[at] >= 0; ++steps) {
      at = hops[entries[at]].from;
    }
    if (entries[at] < 0) {
      continue;
    }
    // That is on a cycle, which becomes one GPU.
    std::vector<bool> in_cycle(gpus);
    for (int member = at; !in_cycle[member]; member = hops[entries[member]].from) {
      in_cycle[member] = true;
    }
    Hops merged = hops;
    for (Hop &hop : merged) {
      hop.price -= in_cycle[hop.to] ? hops[entries[hop.to]].price : 0;
      hop.from = in_cycle[hop.from] ? at : hop.from;
      hop.to = in_cycle[hop.to] ? at : hop.to;
    }
    for (const int hop : cheapest_tree(merged, gpus, root)) {
      if (hop >= 0) {
        entries[hops[hop].to] = hop;
      }
    }
    break;
  }
  return entries;
}

/// Likewise, of the cheapest way to each.
std::vector<int> cheapest_paths(const Hops &hops, int gpus, int root) {
  std::vector<int> entries(gpus, -1);
  std::vector<double> prices(gpus, HUGE_VAL);
  prices[root] = 0;
  for (bool changed = true; std::exchange(changed, false);) {
    for (int hop = 0; hop < std::ssize(hops); ++hop) {
      if (const Hop &way = hops[hop]; prices[way.from] + way.price < prices[way.to]) {
        prices[way.to] = prices[way.from] + way.price;
        entries[way.to] = hop;
        changed = true;
      }
    }
  }
  return entries;
}

/// Adds the blocks that cross each link when the root's go out, or when all come in to it.
void add_cheapest(const topo::Plan &plan, const std::vector<double> &prices, int root, bool inwards,
                  bool one_for_each, std::vector<double> &loads) {
  const topo::PathClass worst = planner::worst_useful_path(plan);
  Hops hops;
  for (int near = 0; near < plan.gpus; ++near) {
    for (int far = 0; far < plan.gpus; ++far) {
      const topo::Path &path = inwards ? plan.unrelayed(far, near) : plan.unrelayed(near, far);
      // Forwarding over several links is the same as relaying.
      if (path.kind <= worst &&
          (path.kind != topo::PathClass::forwarded || path.links.size() == 1)) {
        hops.push_back({near, far,
                        std::accumulate(path.links.begin(), path.links.end(), 0.0,
                                        [&](double sum, int link) { return sum + prices[link]; }),
                        &path.links});
      }
    }
  }
  const std::vector<int> entries =
      (one_for_each ? cheapest_paths : cheapest_tree)(hops, plan.gpus, root);
  for (int gpu = 0; gpu < plan.gpus; ++gpu) {
    for (int at = gpu; at != root; at = one_for_each ? hops[entries[at]].from : root) {
      for (const int link : *hops[entries[at]].links) {
        ++loads[link];
      }
    }
  }
}

std::vector<double> cheapest_loads(const topo::Plan &plan, const std::vector<double> &prices,
                                   gpuccl_kind kind, int root) {
  const bool inwards = kind == gpuccl_gather || planner::rises(kind);
  const bool one_for_each =
      kind == gpuccl_gather || kind == gpuccl_scatter || kind == gpuccl_alltoall;
  const bool from_all =
      kind == gpuccl_allgather || kind == gpuccl_reduce_scatter_block || kind == gpuccl_alltoall;
  std::vector<double> loads(prices.size());
  for (int gpu = 0; gpu < plan.gpus; ++gpu) {
    if (from_all || gpu == root) {
      add_cheapest(plan, prices, gpu, inwards, one_for_each, loads);
    }
  }
  // With equal prices both ways, the root of an Allreduce makes no difference.
  for (size_t link = 0; kind == gpuccl_allreduce && link < loads.size(); link += 2) {
    loads[link] = loads[link + 1] += loads[link];
  }
  return loads;
}

} // namespace

double least_load(const topo::Plan &plan, gpuccl_kind kind, int root, double enough) {
  std::vector<double> prices(plan.links.size());
  for (const std::vector<topo::Path> &paths : plan.unrelayed_paths) {
    for (const topo::Path &path : paths) {
      for (const int link : path.links) {
        prices[link] = prices[link ^ 1] = 1 / plan.links[link].capacity;
      }
    }
  }
  double bound = 0;
  for (int round = 0; round < 2000 && bound < enough; ++round) {
    const std::vector<double> loads = cheapest_loads(plan, prices, kind, root);
    double price = 0;
    double worth = 0;
    double busiest = 0;
    for (size_t link = 0; link < prices.size(); ++link) {
      price += prices[link] * loads[link];
      worth += prices[link] * plan.links[link].capacity;
      busiest = std::max(busiest, loads[link] / plan.links[link].capacity);
    }
    bound = std::max(bound, price / worth);
    const double step = 2 / std::sqrt(round + 4.0) / busiest;
    for (size_t link = 0; link < prices.size(); ++link) {
      prices[link] *= (1 + step * loads[link] / plan.links[link].capacity) / worth;
    }
  }
  return bound;
}
