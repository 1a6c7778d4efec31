// The steps that the verifier has run, and which of them must come before which on any hardware.
#pragma once

#include "plan/schedule/verify.hpp"

namespace gpuccl::planner {

/// A step's place in the one order in which the verifier ran them.
using Moment = uint32_t;
constexpr Moment never = UINT32_MAX;

struct Access {
  Moment moment;
  bool writes;
};

class History {
public:
  struct Event {
    Site site;
    /// The steps that it follows: in its lane, by its dependency, and by its message.
    Moment previous = never;
    Moment awaited = never;
    Moment sender = never;
  };

  Moment add(const Event &event);
  [[nodiscard]] Site site(Moment moment) const { return events_[moment].site; }
  [[nodiscard]] bool in_one_lane(Moment one, Moment other) const;
  [[nodiscard]] uint32_t most_hops() const;

  /// Whether `earlier` is always over when `later` begins. A step's own parts overlap: it may read
  /// before its message is in, and send before it has written. Credits order nothing, so that a
  /// connection may have more slots than `messages_in_flight`.
  bool orders(Access earlier, Access later);

private:
  std::vector<Event> events_;
  std::vector<uint32_t> hops_;
  /// The last search that came to each step.
  std::vector<uint32_t> seen_;
  std::vector<Moment> frontier_;
  uint32_t searches_ = 0;
  size_t visits_ = 0;
};

} // namespace gpuccl::planner
