#include "test/topo/bounds.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

using namespace gpuccl::topo;

namespace {

bool linked(const Plan &plan, int from, int to) {
  return plan.unrelayed(from, to).kind == PathClass::linked;
}

/// The links of each.
std::vector<std::vector<int>> all_rings(const Plan &plan) {
  std::vector<int> order(plan.gpus);
  std::iota(order.begin(), order.end(), 0);
  std::vector<std::vector<int>> rings;
  do {
    std::vector<int> links;
    for (int hop = 0; hop < plan.gpus && linked(plan, order[hop], order[(hop + 1) % plan.gpus]);
         ++hop) {
      links.push_back(plan.unrelayed(order[hop], order[(hop + 1) % plan.gpus]).links.front());
    }
    if (std::ssize(links) == plan.gpus) {
      rings.push_back(links);
    }
  } while (std::next_permutation(order.begin() + 1, order.end()));
  return rings;
}

} // namespace

bool links_carry_a_ring(const Plan &plan) {
  // For each set of GPUs: those at which a way from GPU 0 through all the set can end.
  std::vector<unsigned> ends(size_t{1} << plan.gpus);
  std::vector<unsigned> sources(plan.gpus);
  for (int cell = 0; cell < plan.gpus * plan.gpus; ++cell) {
    const auto [from, to] = std::div(cell, plan.gpus);
    sources[to] |= linked(plan, from, to) ? 1U << from : 0;
  }
  ends[1] = 1;
  for (unsigned set = 1; set < ends.size(); ++set) {
    for (int next = 0; next < plan.gpus; ++next) {
      if ((set >> next & 1) == 0 && (ends[set] & sources[next]) != 0) {
        ends[set | 1U << next] |= 1U << next;
      }
    }
  }
  return (ends.back() & sources[0]) != 0;
}

double cut_bound(const Plan &plan) {
  double least = HUGE_VAL;
  for (unsigned set = 1; set + 1 < 1U << plan.gpus; set += 2) {
    double leaving = 0;
    for (int from = 0; from < plan.gpus; ++from) {
      for (int to = 0; to < plan.gpus && (set >> from & 1) != 0; ++to) {
        if ((set >> to & 1) == 0 && linked(plan, from, to)) {
          leaving += plan.unrelayed(from, to).bandwidth;
        }
      }
    }
    least = std::min(least, leaving);
  }
  return least;
}

// Give each link a price. Rings can then carry no more than the worth of all links over the price
// of the cheapest ring. That holds for any prices, so the way that they are found needs no trust.
double linear_program_bound(const Plan &plan) {
  const std::vector<std::vector<int>> rings = all_rings(plan);
  std::vector<double> prices(plan.links.size());
  for (const std::vector<int> &ring : rings) {
    for (const int link : ring) {
      prices[link] = 1;
    }
  }
  const auto price_of = [&](const std::vector<int> &ring) {
    return std::accumulate(ring.begin(), ring.end(), 0.0,
                           [&](double sum, int link) { return sum + prices[link]; });
  };
  double bound = HUGE_VAL;
  for (int round = 0; round < 5000; ++round) {
    const std::vector<int> &cheapest = *std::ranges::min_element(rings, {}, price_of);
    double worth = 0;
    for (size_t link = 0; link < prices.size(); ++link) {
      worth += prices[link] * plan.links[link].capacity;
    }
    bound = std::min(bound, worth / price_of(cheapest));
    for (const int link : cheapest) {
      prices[link] *= 1 + 0.5 / plan.links[link].capacity;
    }
  }
  return bound;
}
