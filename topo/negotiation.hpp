// Fits tours of equal bandwidth into links, as chip routers fit wires. A tour may overfill a link,
// or fall into several cycles. The price of each such fault rises while it lasts, and tours make
// small changes that cost nothing or save, until no fault is left.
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
  int gpus = 0;
  int stops = 0;
  std::vector<Hop> hops{};
  /// The graph's vertices that every tour passes.
  std::vector<int> terminals{};
  /// A tour's hops all have the same NIC, or none.
  bool one_nic = false;
  /// The channels that each tour stands for.
  int copies = 1;
};

/// For each stop, the Course's hop that leaves it.
using Tour = std::vector<const Hop *>;

using Price = int64_t;

class Negotiation {
public:
  Negotiation(const Course &course, size_t links);

  /// The number of tours that each link has room for. It must hold those that there are.
  void set_slots(const std::vector<double> &slots);
  /// Adds a tour and makes room for it, or else leaves all as they were. It takes its work off
  /// `budget`, at whose end it gives up.
  bool add_tour(int64_t &budget);
  [[nodiscard]] std::vector<Tour> tours() const;

private:
  struct LinkState {
    int slots = 0;
    int load = 0;
    Price fare = 0;
    /// What it costs for having been overfull.
    Price history = 0;

    [[nodiscard]] Price price() const;
  };
  struct TourState {
    Tour hops;
    /// The only one that it may use, if the course says so.
    int nic = none;
    int cycles = 1;
    /// Of each cycle too many.
    Price fine = 0;

    [[nodiscard]] bool may_take(const Hop &hop) const {
      return nic == none || hop.nic == none || hop.nic == nic;
    }
  };

  int draw(int below) { return static_cast<int>(random_() % below); }
  [[nodiscard]] Price price(const Hop &hop);
  /// These return what it costs, and what it had cost.
  Price occupy(const Hop &hop);
  Price release(const Hop &hop);
  [[nodiscard]] bool overfills(const Hop &hop);
  [[nodiscard]] const Hop &cheapest_hop(const TourState &tour, int from, int to);
  [[nodiscard]] int cheapest_nic();
  [[nodiscard]] int cycles_of(const Tour &tour);

  TourState natural_tour();
  void reroute(TourState &tour, int stop, Price most_cost);
  void trade(TourState &one, TourState &other, int stop);
  /// Works once on every fault. False if there was none.
  bool mend();
  void raise_prices();

  const Course &course_;
  /// By source, and by source and target.
  std::vector<std::vector<const Hop *>> leaving_;
  std::vector<std::vector<const Hop *>> between_;
  /// A tour may jump where the course has no hop, over a link that has no room.
  std::vector<Hop> jumps_;
  std::vector<LinkState> links_;
  std::vector<TourState> tours_;
  /// Of a cycle. It goes by the longest hop, whose links a tour may have to overfill to be whole.
  Price least_fine_;
  int64_t work_ = 0;
  /// The standard fixes this engine's sequence, so all ranks find the same tours.
  std::minstd_rand random_;
};

} // namespace gpuccl::topo
