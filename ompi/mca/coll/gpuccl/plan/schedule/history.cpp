#include "plan/schedule/history.hpp"

#include <algorithm>

namespace gpuccl::planner {

Moment History::add(const Event &event) {
  const auto hops = [&](Moment at, uint32_t more) { return at == never ? 0 : hops_[at] + more; };
  hops_.push_back(
      std::max({hops(event.previous, 0), hops(event.awaited, 0), hops(event.sender, 1)}));
  events_.push_back(event);
  seen_.push_back(0);
  return events_.size() - 1;
}

bool History::in_one_lane(Moment one, Moment other) const {
  return site(one).rank == site(other).rank && site(one).lane == site(other).lane;
}

uint32_t History::most_hops() const { return hops_.empty() ? 0 : std::ranges::max(hops_); }

// Vector clocks would take a word for every lane of every rank at each step. Lanes seldom share a
// chunk, and the reason why they may is nearly always close by, so this searches back for it.
bool History::orders(Access earlier, Access later) {
  constexpr size_t most_visits = size_t{1} << 27;
  if (in_one_lane(earlier.moment, later.moment)) {
    return true;
  }
  ++searches_;
  frontier_.assign(1, later.moment);
  const auto reaches = [&](Moment at, bool finished) {
    if (at == never || at < earlier.moment) {
      return false;
    }
    if (in_one_lane(at, earlier.moment)) {
      return at > earlier.moment || finished || !earlier.writes;
    }
    if (seen_[at] != searches_) {
      seen_[at] = searches_;
      frontier_.push_back(at);
    }
    return false;
  };
  for (size_t next = 0; next < frontier_.size(); ++next) {
    if (++visits_ > most_visits) {
      throw ScheduleError(site(later.moment), "the schedule is too intricate to prove it safe");
    }
    const Event &event = events_[frontier_[next]];
    if (reaches(event.awaited, true) || reaches(event.previous, true) ||
        ((next > 0 || later.writes) && reaches(event.sender, false))) {
      return true;
    }
  }
  return false;
}

} // namespace gpuccl::planner
