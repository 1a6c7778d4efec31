// Fits tours of equal bandwidth into links, as chip routers fit wires: tours may overfill a link at
// first, its price then rises, and they are laid again one by one until none is overfull.
#pragma once

#include "topo/graph.hpp"

#include <random>

namespace gpuccl::topo {

/// One way to get from a stop to another.
struct Hop {
  int from = 0;
  int to = 0;
  std::vector<int> links;
  int nic = none;
  /// Breaks ties in favour of other hops.
  bool second_choice = false;
};

/// A ring or a chain is a cycle through stops: the GPUs, and perhaps one more for the outside.
struct Course {
  int stops = 0;
  std::vector<Hop> hops{};
  /// The graph's vertices that every tour passes.
  std::vector<int> terminals{};
  /// A tour's hops all have the same NIC, or none.
  bool one_nic = false;
};

/// Hops in order, each of which is in the Course.
using Tour = std::vector<const Hop *>;

class Negotiation {
public:
  /// `slots` is the number of tours that each link has room for.
  Negotiation(const Course &course, std::vector<int> slots);

  /// Adds a tour and makes room for it. After a failure, the tours are of no use.
  bool add_tour(int64_t &budget);
  /// Lays one tour with no regard for room. Empty if it finds none.
  Tour lay(int64_t &budget);
  [[nodiscard]] const std::vector<Tour> &tours() const { return tours_; }

private:
  /// At random, but 0 for a tour that is laid alone: that keeps GPUs in order where all is equal.
  int draw(int below);
  [[nodiscard]] int64_t price(const Hop &hop);
  [[nodiscard]] int cheapest_nic(const std::vector<int64_t> &prices) const;
  void count(const Tour &tour, int change);
  [[nodiscard]] bool crosses_overfull_link(const Tour &tour) const;
  /// Raises the price of overfull links, and returns the tour to lay again. None if all fit.
  int pick_next();

  const Course &course_;
  std::vector<int> slots_;
  std::vector<int> load_;
  /// What each link costs for having been overfull.
  std::vector<int64_t> history_;
  std::vector<Tour> tours_;
  /// The standard fixes this engine's sequence, so all ranks find the same tours.
  std::minstd_rand random_;
};

} // namespace gpuccl::topo
