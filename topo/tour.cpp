#include "topo/tour.hpp"

#include <algorithm>

namespace gpuccl::topo {
namespace {

class Search {
public:
  Search(const HopCosts &hops, int start, int effort, int64_t &budget)
      : hops_(hops), effort_(effort), budget_(budget), targets_(hops.stops), sources_(hops.stops),
        visited_(hops.stops), tour_{start} {
    for (int stop = 0; stop < hops.stops; ++stop) {
      for (int other = 0; other < hops.stops; ++other) {
        if (hops.of(stop, other) != HopCosts::barred) {
          targets_[stop].emplace_back(hops.of(stop, other), other);
          sources_[other].emplace_back(hops.of(stop, other), stop);
        }
      }
    }
    for (int stop = 0; stop < hops.stops; ++stop) {
      std::ranges::sort(targets_[stop]);
      std::ranges::sort(sources_[stop]);
    }
    visited_[start] = 1;
    extend(0);
    if (best_.empty() && effort_ <= 0) {
      any_will_do_ = true;
      extend(0);
    }
  }

  std::vector<int> best() && { return std::move(best_); }

private:
  /// Costs and stops, the cheapest first.
  using Choices = std::vector<std::pair<int64_t, int>>;

  [[nodiscard]] int64_t cheapest(const Choices &choices, int also_open) const {
    for (const auto &[cost, stop] : choices) {
      if (visited_[stop] == 0 || stop == also_open) {
        return cost;
      }
    }
    return HopCosts::barred;
  }

  /// Every stop that is left must still be entered, and must still be left.
  [[nodiscard]] int64_t least_to_finish() const {
    int64_t entering = cheapest(sources_[tour_.front()], -1);
    int64_t leaving = cheapest(targets_[tour_.back()], -1);
    if (std::max(entering, leaving) == HopCosts::barred) {
      return HopCosts::barred;
    }
    for (int stop = 0; stop < hops_.stops; ++stop) {
      if (visited_[stop] == 0) {
        const int64_t in = cheapest(sources_[stop], tour_.back());
        const int64_t out = cheapest(targets_[stop], tour_.front());
        if (std::max(in, out) == HopCosts::barred) {
          return HopCosts::barred;
        }
        entering += in;
        leaving += out;
      }
    }
    return std::max(entering, leaving);
  }

  /// Warnsdorff's rule, which seldom strands a stop of a sparse mesh.
  [[nodiscard]] Choices fewest_ways_on_first(Choices choices) const {
    const auto is_open = [&](const auto &choice) { return visited_[choice.second] == 0; };
    std::ranges::stable_sort(choices, {}, [&](const auto &choice) {
      return std::ranges::count_if(targets_[choice.second], is_open);
    });
    return choices;
  }

  void extend(int64_t cost) {
    --effort_;
    budget_ -= hops_.stops;
    if (static_cast<int>(tour_.size()) == hops_.stops) {
      const int64_t closing = hops_.of(tour_.back(), tour_.front());
      if (closing < best_cost_ - cost) {
        best_cost_ = cost + closing;
        best_ = tour_;
      }
      return;
    }
    const int64_t rest = least_to_finish();
    const Choices &by_cost = targets_[tour_.back()];
    const Choices by_ways_on = any_will_do_ ? fewest_ways_on_first(by_cost) : Choices();
    for (const auto &[hop, next] : any_will_do_ ? by_ways_on : by_cost) {
      if (rest >= best_cost_ - cost || budget_ <= 0 ||
          (any_will_do_ ? !best_.empty() : effort_ <= 0)) {
        return;
      }
      if (visited_[next] == 0) {
        visited_[next] = 1;
        tour_.push_back(next);
        extend(cost + hop);
        tour_.pop_back();
        visited_[next] = 0;
      }
    }
  }

  const HopCosts &hops_;
  int effort_;
  int64_t &budget_;
  std::vector<Choices> targets_;
  std::vector<Choices> sources_;
  std::vector<char> visited_;
  std::vector<int> tour_;
  std::vector<int> best_;
  int64_t best_cost_ = HopCosts::barred;
  bool any_will_do_ = false;
};

} // namespace

std::vector<int> cheapest_tour(const HopCosts &hops, int start, int effort, int64_t &budget) {
  return Search(hops, start, effort, budget).best();
}

} // namespace gpuccl::topo
