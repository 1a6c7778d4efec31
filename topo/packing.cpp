#include "topo/packing.hpp"

#include "topo/cut.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gpuccl::topo {
namespace {

constexpr double rounding = 1e-6;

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

/// The narrowest cut, or all capacity over the fewest links that a tour crosses, if that is less.
double bound_within(const Graph &graph, const Course &course, const std::vector<double> &capacity) {
  size_t shortest_hop = capacity.size();
  bool chain = false;
  for (const Hop &hop : course.hops) {
    chain = chain || hop.links.empty();
    shortest_hop = hop.links.empty() ? shortest_hop : std::min(shortest_hop, hop.links.size());
  }
  const size_t crossed = shortest_hop * (course.terminals.size() - (chain ? 1 : 0));
  return std::min(narrowest_cut(graph, capacity, course.terminals),
                  std::accumulate(capacity.begin(), capacity.end(), 0.0) /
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

double upper_bound(const Graph &graph, const Course &course) {
  return bound_within(graph, course, capacities(graph, course));
}

Packing pack(const Graph &graph, const Course &course, int64_t budget) {
  const std::vector<double> capacity = capacities(graph, course);
  const double bound = bound_within(graph, course, capacity);
  if (!(bound > 0)) {
    return {};
  }
  const double most = fastest_single_link(graph, capacity);
  const int64_t budget_of_a_try = budget / 3;
  const std::vector<double> bandwidths = bandwidths_to_try(capacity, most);

  // Any one tour, so that there is a result however the budget is spent.
  int64_t first_budget = budget_of_a_try;
  const std::vector<double> roomy = slots_for(bandwidths.back(), capacity);
  const Tour first = Negotiation(course, {roomy.begin(), roomy.end()}).lay(first_budget);
  if (first.empty()) {
    return {};
  }
  // On a switch, repeats of that one fill the links, and need no connections to further peers.
  const double alone = measured({first}, capacity, bound).bandwidth;
  const double repeats = std::clamp<double>(std::ceil(alone / most - rounding), 1, most_channels);
  Packing best = measured(std::vector(static_cast<size_t>(repeats), first), capacity, most);

  for (const double bandwidth : bandwidths) {
    const auto worthwhile = [&, to_beat = best.total() * worthwhile_gain](double tours) {
      return std::min<double>(std::floor(tours + rounding), most_channels) * bandwidth > to_beat;
    };
    if (budget <= 0 || !worthwhile(bound / bandwidth)) {
      continue;
    }
    const std::vector<double> slots = slots_for(bandwidth, capacity);
    const double room = std::min<double>(bound_within(graph, course, slots), most_channels);
    budget -= static_cast<int64_t>(course.stops * slots.size());
    if (!worthwhile(room)) {
      continue;
    }
    Negotiation negotiation(course, {slots.begin(), slots.end()});
    int64_t left = budget_of_a_try;
    for (int tours = 1; tours <= room + rounding && negotiation.add_tour(left); ++tours) {
      if (worthwhile(tours)) {
        best = measured(negotiation.tours(), capacity, most);
      }
    }
    budget -= budget_of_a_try - left;
  }
  return best;
}

} // namespace gpuccl::topo
