#include "topo/packing.hpp"

#include "topo/cut.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpuccl::topo {
namespace {

constexpr double rounding = 1e-6;
constexpr double worthwhile_gain = 1.04;
constexpr double near_enough = 0.955;
/// The work for one more tour, over the square of the stops.
constexpr int64_t patience = 4000;

/// 0 for the links that the course never crosses.
std::vector<double> capacities(const Graph &graph, const Course &course) {
  std::vector<double> capacity(graph.edges().size());
  for (const Hop &hop : course.hops) {
    for (const int link : hop.links) {
      capacity[link] = graph.edges()[link].link.capacity;
    }
  }
  return capacity;
}

/// The narrowest cut, or if that is less, all capacity between GPUs over what a tour takes of it.
double bound_within(const Graph &graph, const Course &course, const std::vector<double> &capacity) {
  std::vector<double> between_gpus(capacity.size());
  size_t shortest_hop = capacity.size();
  for (const Hop &hop : course.hops) {
    if (std::max(hop.from, hop.to) < course.gpus) {
      shortest_hop = std::min(shortest_hop, hop.links.size());
      for (const int link : hop.links) {
        between_gpus[link] = capacity[link];
      }
    }
  }
  const size_t crossed = shortest_hop * (course.gpus - (course.stops > course.gpus ? 1 : 0));
  const double cut = narrowest_cut(graph, capacity, course.terminals) / course.copies;
  return crossed == 0
             ? cut
             : std::min(cut, std::accumulate(between_gpus.begin(), between_gpus.end(), 0.0) /
                                 static_cast<double>(crossed));
}

double fastest_single_link(const Graph &graph, const std::vector<double> &capacity) {
  double fastest = 0;
  for (size_t link = 0; link < capacity.size(); ++link) {
    fastest = std::max(fastest, capacity[link] > 0 ? graph.edges()[link].single : 0);
  }
  return fastest;
}

/// In a best packing some link is full, so a tour's bandwidth divides that link's capacity.
std::vector<double> bandwidths_to_try(const std::vector<double> &capacity, double most) {
  std::vector<double> bandwidths{most};
  for (const double whole : std::set(capacity.begin(), capacity.end())) {
    for (int parts = 1; parts <= 2 * most_channels && whole > 0; ++parts) {
      bandwidths.push_back(std::min(whole / parts, most));
    }
  }
  std::ranges::sort(bandwidths, std::greater());
  const auto alike = [](double one, double other) { return one - other < rounding; };
  bandwidths.erase(std::unique(bandwidths.begin(), bandwidths.end(), alike), bandwidths.end());
  return bandwidths;
}

Packing measured(std::vector<Tour> tours, const std::vector<double> &capacity, double most) {
  std::vector<int> load(capacity.size());
  for (const Tour &tour : tours) {
    for (const Hop *hop : tour) {
      for (const int link : hop->links) {
        most = std::min(most, capacity[link] / ++load[link]);
      }
    }
  }
  return {std::move(tours), most};
}

std::vector<double> slots_for(double bandwidth, std::vector<double> capacity) {
  for (double &slots : capacity) {
    slots = std::floor(std::min(slots / bandwidth, 1e6) + rounding);
  }
  return capacity;
}

} // namespace

double to_beat(const Packing &best, double bound) {
  const double gained = best.total() * worthwhile_gain;
  return best.total() < near_enough * bound ? std::min(gained, near_enough * bound) : gained;
}

double upper_bound(const Graph &graph, const Course &course) {
  return bound_within(graph, course, capacities(graph, course));
}

Packing pack(const Graph &graph, const Course &course, int64_t budget) {
  const std::vector<double> capacity = capacities(graph, course);
  const double bound = bound_within(graph, course, capacity);
  if (!(bound > 0)) {
    return {};
  }
  const int most_tours = most_channels / course.copies;
  const double most = fastest_single_link(graph, capacity);
  const int64_t budget_of_a_tour = std::min(budget / 4, patience * course.stops * course.stops);
  const std::vector<double> bandwidths = bandwidths_to_try(capacity, most);
  const auto add_tour = [&](Negotiation &negotiation) {
    int64_t left = budget_of_a_tour;
    const bool added = negotiation.add_tour(left);
    budget -= budget_of_a_tour - left;
    return added;
  };

  // Any one tour, so that there is a result however the budget is spent.
  Negotiation roomy(course, capacity.size());
  roomy.set_slots(slots_for(bandwidths.back(), capacity));
  if (!add_tour(roomy)) {
    return {};
  }
  // On a switch, repeats of that one fill the links, and need no connections to further peers.
  const Tour first = roomy.tours().front();
  const double alone = measured({first}, capacity, bound).bandwidth;
  const double repeats = std::clamp<double>(std::ceil(alone / most - rounding), 1, most_tours);
  Packing best = measured(std::vector(static_cast<size_t>(repeats), first), capacity, most);

  // Tours that fit still do at a lower bandwidth, so each try goes on from the last.
  Negotiation negotiation(course, capacity.size());
  int tours = 0;
  for (const double bandwidth : bandwidths) {
    const auto worthwhile = [&, to_beat = to_beat(best, bound)](double count) {
      return std::min<double>(std::floor(count + rounding), most_tours) * bandwidth > to_beat;
    };
    if (budget <= 0 || !worthwhile(bound / bandwidth)) {
      continue;
    }
    const std::vector<double> slots = slots_for(bandwidth, capacity);
    const double room = std::min<double>(bound_within(graph, course, slots), most_tours);
    budget -= static_cast<int64_t>(course.stops * slots.size());
    if (!worthwhile(room)) {
      continue;
    }
    negotiation.set_slots(slots);
    while (tours + 1 <= room + rounding && budget > 0 && add_tour(negotiation)) {
      if (worthwhile(++tours)) {
        best = measured(negotiation.tours(), capacity, most);
      }
    }
  }
  return best;
}

} // namespace gpuccl::topo
