// The travelling salesman's problem, by branch and bound with a limit on the effort.
#pragma once

#include <cstdint>
#include <vector>

namespace gpuccl::topo {

struct HopCosts {
  static constexpr int64_t barred = INT64_MAX;

  int stops = 0;
  /// By source, then target.
  std::vector<int64_t> costs;

  [[nodiscard]] int64_t of(int from, int to) const { return costs[from * stops + to]; }
};

/// The cheapest cycle through all stops that was found, beginning with `start`, or nothing. After
/// `effort` partial tours with none complete, it looks for any cycle. It takes its work off
/// `budget`, at whose end it stops.
std::vector<int> cheapest_tour(const HopCosts &hops, int start, int effort, int64_t &budget);

} // namespace gpuccl::topo
