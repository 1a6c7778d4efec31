// A lane waits only for one message, one credit or one step, none of which it can lose again. So
// if one order of the steps reaches the end then all do, and if none races, all give one result.
#include "plan/schedule/verify.hpp"

#include "plan/schedule/symbolic_memory.hpp"
#include "plan/schedule/verify_form.hpp"

#include <deque>
#include <optional>
#include <utility>

namespace gpuccl::planner {
namespace {

class Rehearsal {
public:
  explicit Rehearsal(std::span<const Schedule> parts);
  Proof run();

private:
  struct Message {
    Moment sender = never;
    std::vector<Term> terms;
  };
  struct Runner {
    const Lane *lane = nullptr;
    /// Its next step.
    Site site;
    std::vector<Moment> done{};
    std::array<Message, messages_in_flight> slots{};
    size_t sent = 0;
    size_t received = 0;
    std::vector<Runner *> waiters{};
    bool traced = false;

    [[nodiscard]] bool finished() const { return done.size() == lane->steps.size(); }
  };
  struct Obstacle {
    Runner *runner;
    const char *awaited;
  };

  Runner &at(LaneAddress address) { return runners_[address.rank][address.lane]; }
  std::optional<Obstacle> obstacle(const Runner &runner);
  void take_step(Runner &runner);
  [[noreturn]] void report_deadlock(Runner *stuck);

  History history_;
  SymbolicMemory memory_;
  std::vector<std::vector<Runner>> runners_;
  std::deque<Runner *> ready_;
};

Rehearsal::Rehearsal(std::span<const Schedule> parts)
    : memory_(parts[0].shape, history_), runners_(parts.size()) {
  for (const Schedule &part : parts) {
    runners_[part.rank].reserve(part.lanes.size());
    for (int lane = 0; lane < std::ssize(part.lanes); ++lane) {
      ready_.push_back(
          &runners_[part.rank].emplace_back(Runner{&part.lanes[lane], {part.rank, lane, 0}}));
    }
  }
}

std::optional<Rehearsal::Obstacle> Rehearsal::obstacle(const Runner &runner) {
  const Lane &lane = *runner.lane;
  const Step &step = lane.steps[runner.site.step];
  if (step.after_lane != Step::no_lane) {
    Runner &other = at({runner.site.rank, step.after_lane});
    if (other.done.size() <= step.after_step) {
      return Obstacle{&other, "a step"};
    }
  }
  if (step.receives && at(lane.from).sent == runner.received) {
    return Obstacle{&at(lane.from), "a message"};
  }
  if (step.sends && runner.sent - at(lane.to).received == messages_in_flight) {
    return Obstacle{&at(lane.to), "a free slot"};
  }
  return std::nullopt;
}

void Rehearsal::take_step(Runner &runner) {
  const Step &step = runner.lane->steps[runner.site.step];
  History::Event event{runner.site};
  if (!runner.done.empty()) {
    event.previous = runner.done.back();
  }
  if (step.after_lane != Step::no_lane) {
    event.awaited = at({runner.site.rank, step.after_lane}).done[step.after_step];
  }
  const Message *in = nullptr;
  if (step.receives) {
    in = &at(runner.lane->from).slots[runner.received++ % messages_in_flight];
    event.sender = in->sender;
  }
  const Moment now = history_.add(event);

  Message *out = step.sends ? &runner.slots[runner.sent++ % messages_in_flight] : nullptr;
  if (out != nullptr) {
    out->sender = now;
    out->terms.clear();
  }
  for (uint32_t offset = 0; (step.writes || step.sends) && offset < step.count; ++offset) {
    const Term term = memory_.run(now, step, offset, in != nullptr ? in->terms[offset] : unwritten);
    if (out != nullptr) {
      out->terms.push_back(term);
    }
  }
  runner.done.push_back(now);
  ++runner.site.step;
  ready_.insert(ready_.end(), runner.waiters.begin(), runner.waiters.end());
  runner.waiters.clear();
}

void Rehearsal::report_deadlock(Runner *stuck) {
  // Lanes that only wait for the circle are not at fault.
  for (;;) {
    const Obstacle cause = obstacle(*stuck).value();
    if (std::exchange(stuck->traced, true)) {
      throw ScheduleError(stuck->site, std::string("a deadlock: it waits for ") + cause.awaited +
                                           " from a lane that is stuck at " +
                                           name_of(cause.runner->site));
    }
    stuck = cause.runner;
  }
}

Proof Rehearsal::run() {
  for (; !ready_.empty(); ready_.pop_front()) {
    Runner &runner = *ready_.front();
    while (!runner.finished()) {
      if (const auto cause = obstacle(runner)) {
        cause->runner->waiters.push_back(&runner);
        break;
      }
      take_step(runner);
    }
  }
  for (std::vector<Runner> &rank : runners_) {
    for (Runner &runner : rank) {
      if (!runner.finished()) {
        report_deadlock(&runner);
      }
    }
  }
  return {memory_.check_results(), history_.most_hops()};
}

} // namespace

std::string name_of(Site site) {
  return "rank " + std::to_string(site.rank) +
         (site.lane < 0 ? "" : ", lane " + std::to_string(site.lane)) +
         (site.step < 0 ? "" : ", step " + std::to_string(site.step));
}

Proof verify(std::span<const Schedule> parts) {
  verify_form(parts);
  return Rehearsal(parts).run();
}

} // namespace gpuccl::planner
