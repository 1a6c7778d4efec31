// Chooses how many tours of what bandwidth fill a course's links best.
#pragma once

#include "topo/negotiation.hpp"

namespace gpuccl::topo {

struct Packing {
  std::vector<Tour> tours;
  /// Of each. No more than the fastest single link carries.
  double bandwidth = 0;

  [[nodiscard]] double total() const { return bandwidth * static_cast<double>(tours.size()); }
};

/// More channels, or worse ones, must carry more than this: 4% more, or nearly all of the bound.
double to_beat(const Packing &best, double bound);

/// What no tours of the course can exceed together.
double upper_bound(const Graph &graph, const Course &course);

/// No tours if it finds none. `budget` counts steps, not time, so the result is always the same.
Packing pack(const Graph &graph, const Course &course, int64_t budget);

} // namespace gpuccl::topo
