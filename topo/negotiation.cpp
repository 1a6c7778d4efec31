#include "topo/negotiation.hpp"

#include "topo/machine.hpp"

#include <algorithm>
#include <bitset>

namespace gpuccl::topo {
namespace {

/// A tour pays this for each link, and of the second its share among the link's slots.
constexpr int toll = 1000;
constexpr int link_fare = 4000;
/// For each tour too many on a link, and at first for each cycle too many in a tour.
constexpr int overfill_fine = 20000;
constexpr int cycle_fine = 12000;
/// What a link's price gains in each round in which it is overfull.
constexpr int history_step = 4000;
/// History fades, or old faults would come to outweigh those that there are now.
constexpr int history_span = 32;
/// Hops this close in price are taken at random, and a change may cost up to the second.
constexpr int noise = 1500;
constexpr int tolerance = 10000;
constexpr int tries_to_join = 12;
/// One change looks at up to this many hops for each stop.
constexpr int reach = 6;

using Stops = std::bitset<most_gpus + 1>;

} // namespace

/// It rises a little with the load, so that tours spread over links that are alike.
Price Negotiation::LinkState::price() const {
  return toll + fare + fare * load / 64 + history + (load >= slots ? overfill_fine : 0);
}

Negotiation::Negotiation(const Course &course, size_t links)
    : course_(course), leaving_(course.stops), between_(course.stops * course.stops),
      links_(links + course.stops), least_fine_(cycle_fine) {
  for (const Hop &hop : course.hops) {
    leaving_[hop.from].push_back(&hop);
    between_[hop.from * course.stops + hop.to].push_back(&hop);
    if (hop.nic == none) {
      least_fine_ = std::max<Price>(least_fine_, cycle_fine * std::ssize(hop.links));
    }
  }
  for (int from = 0; from < course.stops; ++from) {
    for (int to = 0; to < course.stops; ++to) {
      jumps_.push_back({from, to, std::vector(2, static_cast<int>(links) + from)});
    }
  }
}

void Negotiation::set_slots(const std::vector<double> &slots) {
  for (size_t link = 0; link < slots.size(); ++link) {
    links_[link].slots = static_cast<int>(slots[link]);
    links_[link].fare = link_fare / std::max(links_[link].slots, 1);
  }
}

std::vector<Tour> Negotiation::tours() const {
  std::vector<Tour> tours(tours_.size());
  std::ranges::transform(tours_, tours.begin(), &TourState::hops);
  return tours;
}

Price Negotiation::price(const Hop &hop) {
  work_ += 2 + std::ssize(hop.links);
  Price sum = hop.second_choice ? toll : 0;
  for (const int link : hop.links) {
    sum += links_[link].price();
  }
  return sum;
}

Price Negotiation::occupy(const Hop &hop) {
  const Price cost = price(hop);
  for (const int link : hop.links) {
    ++links_[link].load;
  }
  return cost;
}

Price Negotiation::release(const Hop &hop) {
  for (const int link : hop.links) {
    --links_[link].load;
  }
  return price(hop);
}

bool Negotiation::overfills(const Hop &hop) {
  work_ += std::ssize(hop.links);
  return std::ranges::any_of(hop.links,
                             [&](int link) { return links_[link].load > links_[link].slots; });
}

const Hop &Negotiation::cheapest_hop(const TourState &tour, int from, int to) {
  const Hop *cheapest = &jumps_[from * course_.stops + to];
  Price least = INT64_MAX;
  for (const Hop *hop : between_[from * course_.stops + to]) {
    if (const Price cost = tour.may_take(*hop) ? price(*hop) : INT64_MAX; cost < least) {
      least = cost;
      cheapest = hop;
    }
  }
  return *cheapest;
}

int Negotiation::cheapest_nic() {
  // Links are as full one way as the other, so the way in stands for both.
  const auto cost = [&](const Hop *hop) { return price(*hop); };
  return std::ranges::min(leaving_[course_.gpus], {}, cost)->nic;
}

int Negotiation::cycles_of(const Tour &tour) {
  work_ += course_.stops;
  Stops seen;
  int cycles = 0;
  for (int first = 0; first < course_.stops; ++first) {
    cycles += seen[first] ? 0 : 1;
    for (int stop = first; !seen[stop]; stop = tour[stop]->to) {
      seen[stop] = true;
    }
  }
  return cycles;
}

/// The cheapest that passes the GPUs by their numbers, up or down, from any of them.
Negotiation::TourState Negotiation::natural_tour() {
  const int gpus = course_.gpus;
  TourState best{Tour(course_.stops), course_.one_nic ? cheapest_nic() : none, 1, least_fine_};
  Price least = INT64_MAX;
  for (const int step : {1, gpus - 1}) {
    for (int first = 0; first < (course_.stops > gpus ? gpus : 1); ++first) {
      Tour tour(course_.stops);
      Price cost = 0;
      for (int turn = 0, from = course_.stops > gpus ? gpus : (gpus - step) % gpus;
           turn < course_.stops; ++turn) {
        const int to = turn < gpus ? (first + turn * step) % gpus : gpus;
        tour[from] = &cheapest_hop(best, from, to);
        cost += occupy(*tour[from]);
        from = to;
      }
      std::ranges::for_each(tour, [&](const Hop *hop) { release(*hop); });
      if (cost < least) {
        least = cost;
        best.hops = std::move(tour);
      }
    }
  }
  std::ranges::for_each(best.hops, [&](const Hop *hop) { occupy(*hop); });
  return best;
}

/// The stop takes another's target, that one a third's, and so on, until one can take the first's.
/// Nothing changes if that would cost more than `most_cost`.
void Negotiation::reroute(TourState &tour, int stop, Price most_cost) {
  Tour &hops = tour.hops;
  std::array<const Hop *, most_gpus + 1> entering{};
  // What the hop into each stop costs, and so what taking its place saves.
  std::array<Price, most_gpus + 1> held{};
  for (const Hop *hop : hops) {
    entering[hop->to] = hop;
    held[hop->to] = release(*hop);
    occupy(*hop);
  }
  const int open = hops[stop]->to;
  Stops taken;
  taken[open] = true;
  Price cost = -release(*hops[stop]);
  const Price may_save = tour.fine * (tour.cycles - 1);
  work_ += 2 * course_.stops;
  for (int looked = 0;;) {
    const Hop *old = hops[stop];
    hops[stop] = &cheapest_hop(tour, stop, open);
    const Price closed = cost + price(*hops[stop]);
    if ((looked > 0 || hops[stop] != old) && closed - may_save <= most_cost) {
      const int cycles = cycles_of(hops);
      if (closed + tour.fine * (cycles - tour.cycles) <= most_cost) {
        occupy(*hops[stop]);
        tour.cycles = cycles;
        return;
      }
    }
    const Hop *next = nullptr;
    Price least = INT64_MAX;
    for (const Hop *hop : leaving_[stop]) {
      if (!taken[hop->to] && tour.may_take(*hop)) {
        const Price bid = price(*hop) - held[hop->to] + draw(noise);
        next = bid < least ? hop : next;
        least = std::min(least, bid);
      }
    }
    looked += static_cast<int>(leaving_[stop].size());
    if (next == nullptr || looked > reach * course_.stops || cost - may_save > most_cost) {
      break;
    }
    taken[next->to] = true;
    hops[stop] = next;
    stop = entering[next->to]->from;
    cost += occupy(*next) - release(*hops[stop]);
  }
  for (int to = 0; to < course_.stops; ++to) {
    if (taken[to]) {
      const Hop *old = entering[to];
      if (old->from != stop) {
        release(*hops[old->from]);
      }
      occupy(*old);
      hops[old->from] = old;
    }
  }
}

/// Two tours swap their hops from the stop, and those others that they then must. No link's load
/// changes, so this still works where all links are full.
void Negotiation::trade(TourState &one, TourState &other, int stop) {
  std::array<int, most_gpus + 1> source{};
  for (const Hop *hop : one.hops) {
    source[hop->to] = hop->from;
  }
  work_ += 2 * course_.stops;
  Stops swapped;
  for (; !swapped[stop]; stop = source[other.hops[stop]->to]) {
    if (!one.may_take(*other.hops[stop]) || !other.may_take(*one.hops[stop])) {
      return;
    }
    swapped[stop] = true;
  }
  const auto swap = [&] {
    for (int from = 0; from < course_.stops; ++from) {
      if (swapped[from]) {
        std::swap(one.hops[from], other.hops[from]);
      }
    }
  };
  swap();
  const int cycles = cycles_of(one.hops);
  const int others = cycles_of(other.hops);
  if (one.fine * (cycles - one.cycles) + other.fine * (others - other.cycles) > 0) {
    swap();
    return;
  }
  one.cycles = cycles;
  other.cycles = others;
}

bool Negotiation::mend() {
  bool faulty = false;
  const int count = static_cast<int>(tours_.size());
  for (int index = 0; index < count; ++index) {
    TourState &tour = tours_[index];
    const auto reroute_at = [&](int stop) { reroute(tour, stop, draw(tolerance)); };
    const auto trade_at = [&](int stop) {
      if (count > 1) {
        trade(tour, tours_[(index + 1 + draw(count - 1)) % count], stop);
      }
    };
    for (int stop = 0; stop < course_.stops; ++stop) {
      if (overfills(*tour.hops[stop])) {
        faulty = true;
        reroute_at(stop);
        if (overfills(*tour.hops[stop])) {
          trade_at(stop);
        }
      }
    }
    for (int turn = 0; turn < tries_to_join && tour.cycles > 1; ++turn) {
      faulty = true;
      reroute_at(draw(course_.stops));
      trade_at(draw(course_.stops));
    }
    // A tour that fits may still hold the links that the others need.
    if (faulty && draw(2) == 0) {
      reroute_at(draw(course_.stops));
    }
  }
  return faulty;
}

void Negotiation::raise_prices() {
  work_ += std::ssize(links_) / 2;
  for (LinkState &link : links_) {
    link.history += link.load > link.slots ? history_step : -link.history / history_span;
  }
  for (TourState &tour : tours_) {
    tour.fine += tour.cycles > 1 ? least_fine_ : (least_fine_ - tour.fine) / history_span;
  }
}

bool Negotiation::add_tour(int64_t &budget) {
  for (LinkState &link : links_) {
    link.history = 0;
  }
  for (TourState &tour : tours_) {
    tour.fine = least_fine_;
  }
  const std::vector<TourState> old_tours = tours_;
  const std::vector<LinkState> old_links = links_;
  work_ = 0;
  tours_.push_back(natural_tour());
  for (int stop = 0; stop < course_.stops; ++stop) {
    reroute(tours_.back(), stop, -toll / 2);
  }
  bool faulty = mend();
  for (; faulty && work_ < budget; faulty = mend()) {
    raise_prices();
  }
  budget -= work_;
  if (faulty) {
    tours_ = old_tours;
    links_ = old_links;
  }
  return !faulty;
}

} // namespace gpuccl::topo
