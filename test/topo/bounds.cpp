#include "test/topo/bounds.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

using namespace gpuccl::topo;

namespace {

bool linked(const Plan &plan, int from, int to) {
  return plan.unrelayed(from, to).kind == PathClass::linked;
}

/// A way to pass all GPUs: its price, and the links that it crosses.
struct Way {
  double price = HUGE_VAL;
  std::vector<int> links{};
};

Way priced(const Path &path, const std::vector<double> &prices) {
  Way way{0, path.links};
  for (const int link : path.links) {
    way.price += std::max(prices[link], 0.0);
  }
  return way;
}

/// A GPU uses its nearest NICs, and those to which no GPU is nearer.
bool is_near(const Plan &plan, int gpu, int nic) {
  const PathClass kind = plan.to_nic[gpu][nic].kind;
  return kind <= std::ranges::min(plan.to_nic[gpu], {}, &Path::kind).kind ||
         std::ranges::all_of(plan.to_nic, [&](auto &paths) { return kind <= paths[nic].kind; });
}

/// By source, then target. Across nodes the network is one more stop, after the GPUs.
std::vector<std::vector<Way>> hops_of(const Plan &plan, const std::vector<double> &prices) {
  const bool across = plan.rings.front().entry_nic != none;
  const PathClass worst = std::ranges::max(plan.rings, {}, &Channel::kind).kind;
  const size_t stops = plan.gpus + (across ? 1 : 0);
  std::vector hops(stops, std::vector<Way>(stops));
  const auto offer = [&](Way &hop, const Path &path) {
    hop = std::ranges::min(hop, priced(path, prices), {}, &Way::price);
  };
  for (int from = 0; from < plan.gpus; ++from) {
    for (int to = 0; to < plan.gpus; ++to) {
      if (worst > PathClass::forwarded || plan.unrelayed(from, to).kind <= worst) {
        offer(hops[from][to], plan.unrelayed(from, to));
      }
    }
    for (int nic = 0; across && nic < plan.nics; ++nic) {
      if (is_near(plan, from, nic)) {
        offer(hops[from].back(), plan.to_nic[from][nic]);
        offer(hops.back()[from], plan.from_nic[from][nic]);
      }
    }
  }
  return hops;
}

/// Held and Karp's method, from the last stop and back to it.
Way cheapest_ring(const std::vector<std::vector<Way>> &hops) {
  const size_t home = hops.size() - 1;
  // By the set of stops that are still to come, then by where the ring is: the price, and the next.
  std::vector<std::pair<double, size_t>> rest(hops.size() << home, {HUGE_VAL, home});
  for (size_t cell = 0; cell < rest.size(); ++cell) {
    const size_t set = cell / hops.size();
    const std::vector<Way> &from = hops[cell % hops.size()];
    rest[cell].first = set == 0 ? from[home].price : HUGE_VAL;
    for (size_t left = set; left != 0; left &= left - 1) {
      const size_t next = std::countr_zero(left);
      const double price = from[next].price + rest[(set ^ 1U << next) * hops.size() + next].first;
      if (price < rest[cell].first) {
        rest[cell] = {price, next};
      }
    }
  }
  Way ring{rest.back().first};
  for (size_t stop = 0, at = home, set = (1U << home) - 1; stop <= home; ++stop) {
    const size_t next = rest[set * hops.size() + at].second;
    ring.links.insert(ring.links.end(), hops[at][next].links.begin(), hops[at][next].links.end());
    set &= ~(1U << next);
    at = next;
  }
  return ring;
}

/// The simplex method for the most that rings carry, with a row for each link.
class Simplex {
public:
  explicit Simplex(const std::vector<Link> &links)
      : prices(links.size()), rows_(links.size(), std::vector<double>(links.size() + 1)) {
    for (size_t link = 0; link < links.size(); ++link) {
      rows_[link][link] = 1;
      // Unequal capacities keep it from going in circles.
      rows_[link].back() = links[link].capacity + 1e-5 * std::sqrt(link);
    }
  }

  /// Brings in a ring, which gains 1, or one link's spare room, which gains 0.
  void enter(const std::vector<int> &links, double gain) {
    std::vector<double> column(rows_.size());
    size_t pivot = 0;
    double most = HUGE_VAL;
    for (size_t row = 0; row < rows_.size(); ++row) {
      for (const int link : links) {
        column[row] += rows_[row][link];
      }
      if (column[row] > 1e-9 && rows_[row].back() / column[row] < most) {
        most = rows_[row].back() / column[row];
        pivot = row;
      }
    }
    for (const int link : links) {
      gain -= prices[link];
    }
    const std::vector<double> old = rows_[pivot];
    const auto add_old = [&](std::vector<double> &to, double times) {
      for (size_t cell = 0; cell < to.size() && times != 0; ++cell) {
        to[cell] += old[cell] * times / column[pivot];
      }
    };
    add_old(prices, gain);
    for (size_t row = 0; row < rows_.size(); ++row) {
      add_old(rows_[row], (row == pivot ? 1 : 0) - column[row]);
    }
  }

  std::vector<double> prices;

private:
  /// The inverse of the basis, and last the solution.
  std::vector<std::vector<double>> rows_;
};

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
  Simplex simplex(plan.links);
  double bound = HUGE_VAL;
  for (int round = 0; round < 5000; ++round) {
    if (const auto least = std::ranges::min_element(simplex.prices); *least < -1e-9) {
      simplex.enter({static_cast<int>(least - simplex.prices.begin())}, 0);
      continue;
    }
    const Way ring = cheapest_ring(hops_of(plan, simplex.prices));
    double worth = 0;
    for (size_t link = 0; link < plan.links.size(); ++link) {
      worth += std::max(simplex.prices[link], 0.0) * plan.links[link].capacity;
    }
    bound = ring.price > 0 ? std::min(bound, worth / ring.price) : bound;
    if (ring.price > 1 - 1e-6) {
      break;
    }
    simplex.enter(ring.links, 1);
  }
  return bound;
}
