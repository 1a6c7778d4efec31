#include "topo/negotiation.hpp"

#include "topo/tour.hpp"

#include <algorithm>

namespace gpuccl::topo {
namespace {

/// A tour pays this for filling a link, and a share of it for one of several slots.
constexpr int64_t link_price = 1000;
constexpr int64_t overfill_price = 3000;
constexpr int64_t history_price = 300;
/// History fades, or it would come to outweigh the links that are overfull now.
constexpr int64_t history_span = 16;
constexpr int64_t noise = 100;
/// Early tours can rule out a solution, so after laying this many it starts afresh.
constexpr int patience = 200;

} // namespace

Negotiation::Negotiation(const Course &course, std::vector<int> slots)
    : course_(course), slots_(std::move(slots)), load_(slots_.size()), history_(slots_.size()) {}

int Negotiation::draw(int below) {
  return tours_.empty() ? 0 : static_cast<int>(random_() % below);
}

int64_t Negotiation::price(const Hop &hop) {
  int64_t sum = draw(noise) + (hop.second_choice ? noise : 0);
  for (const int link : hop.links) {
    if (slots_[link] == 0) {
      return HopCosts::barred;
    }
    const int64_t excess = std::max(load_[link] + 1 - slots_[link], 0);
    sum += noise + link_price / slots_[link] + history_[link] + overfill_price * excess;
  }
  return sum;
}

int Negotiation::cheapest_nic(const std::vector<int64_t> &prices) const {
  // By NIC: the cheapest way in from the outside, and the cheapest way out.
  std::map<int, std::array<int64_t, 2>> ways;
  for (size_t index = 0; index < prices.size(); ++index) {
    const Hop &hop = course_.hops[index];
    if (hop.nic != none) {
      auto &way = ways.try_emplace(hop.nic, std::array<int64_t, 2>{INT32_MAX, INT32_MAX})
                      .first->second[hop.from < hop.to ? 1 : 0];
      way = std::min(way, prices[index]);
    }
  }
  return std::ranges::min_element(ways, {}, [](auto &nic) { return nic.second[0] + nic.second[1]; })
      ->first;
}

Tour Negotiation::lay(int64_t &budget) {
  const int stops = course_.stops;
  std::vector<int64_t> prices;
  prices.reserve(course_.hops.size());
  for (const Hop &hop : course_.hops) {
    prices.push_back(price(hop));
  }
  budget -= 8 * static_cast<int64_t>(prices.size()) + stops * stops;
  const int nic = course_.one_nic ? cheapest_nic(prices) : none;

  HopCosts costs{stops, std::vector<int64_t>(stops * stops, HopCosts::barred)};
  Tour cheapest(stops * stops);
  for (size_t index = 0; index < prices.size(); ++index) {
    const Hop &hop = course_.hops[index];
    const int cell = hop.from * stops + hop.to;
    if ((nic == none || hop.nic == none || hop.nic == nic) && prices[index] < costs.costs[cell]) {
      costs.costs[cell] = prices[index];
      cheapest[cell] = &hop;
    }
  }
  const std::vector<int> order = cheapest_tour(costs, draw(stops), 10 * stops, budget);
  Tour tour;
  for (size_t index = 0; index < order.size(); ++index) {
    tour.push_back(cheapest[order[index] * stops + order[(index + 1) % stops]]);
  }
  return tour;
}

void Negotiation::count(const Tour &tour, int change) {
  for (const Hop *hop : tour) {
    for (const int link : hop->links) {
      load_[link] += change;
    }
  }
}

bool Negotiation::crosses_overfull_link(const Tour &tour) const {
  return std::ranges::any_of(tour, [&](const Hop *hop) {
    return std::ranges::any_of(hop->links, [&](int link) { return load_[link] > slots_[link]; });
  });
}

int Negotiation::pick_next() {
  for (size_t link = 0; link < load_.size(); ++link) {
    history_[link] +=
        (load_[link] > slots_[link] ? history_price : 0) - history_[link] / history_span;
  }
  std::vector<int> offenders;
  for (int index = 0; index < static_cast<int>(tours_.size()); ++index) {
    if (crosses_overfull_link(tours_[index])) {
      offenders.push_back(index);
    }
  }
  if (offenders.empty()) {
    return none;
  }
  // A tour that fits may still hold the links that the others need.
  return random_() % 6 == 0 ? static_cast<int>(random_() % tours_.size())
                            : offenders[random_() % offenders.size()];
}

bool Negotiation::add_tour(int64_t &budget) {
  const size_t wanted = tours_.size() + 1;
  int layings = 0;
  while (tours_.size() < wanted) {
    tours_.emplace_back();
    for (int next = static_cast<int>(tours_.size()) - 1; next != none; next = pick_next()) {
      count(tours_[next], -1);
      tours_[next] = lay(budget);
      if (tours_[next].empty()) {
        return false;
      }
      count(tours_[next], 1);
      budget -= static_cast<int64_t>(tours_.size()) * course_.stops;
      if (++layings % patience == 0) {
        tours_.clear();
        std::ranges::fill(load_, 0);
        std::ranges::fill(history_, 0);
        break;
      }
    }
  }
  return true;
}

} // namespace gpuccl::topo
