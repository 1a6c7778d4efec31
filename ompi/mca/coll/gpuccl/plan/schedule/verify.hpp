// Proves that all ranks' parts of a schedule compute their collective, whatever the data, the size
// and the timing: with no deadlock, no race, and no access out of bounds.
#pragma once

#include "plan/schedule/schedule.hpp"

#include <span>
#include <stdexcept>
#include <string>

namespace gpuccl::planner {

/// A step, or with -1 in the last places, a whole lane or rank.
struct Site {
  int rank = 0;
  int lane = -1;
  int step = -1;
};

/// Such as "rank 1, lane 0, step 2".
std::string name_of(Site site);

/// Reads "rank R, lane L, step S: cause".
class ScheduleError : public std::runtime_error {
public:
  ScheduleError(Site site, const std::string &cause)
      : std::runtime_error(name_of(site) + ": " + cause), site_(site) {}
  [[nodiscard]] Site site() const { return site_; }

private:
  Site site_;
};

struct Proof {
  /// All ranks of an Allreduce evaluate the same expression, so floating point rounds alike.
  /// a + b counts as b + a: in the kernels that changes at most which of two NaNs is left.
  bool same_bits = true;
  /// The most messages that must follow one another.
  uint32_t hops = 0;
};

/// `parts` has every rank's, in order. Throws a ScheduleError at the first fault.
Proof verify(std::span<const Schedule> parts);

} // namespace gpuccl::planner
