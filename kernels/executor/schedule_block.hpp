// One block's part of a schedule. In a plain call it has one lane, and leaves when that is late. On
// a stream it takes its lanes in turn until all are done, so any schedule fits the blocks that are
// sure to be resident.
#pragma once

#include "kernels/all_pairs/lane.hpp"
#include "kernels/executor/executor.hpp"

namespace gpuccl::stream {

template <Protocol Which, class Threads> class ScheduleBlock {
public:
  GPUCCL_SHARED ScheduleBlock(const Job &job, const Round &round, const Execution &execution,
                              unsigned block)
      : job_(job), round_(round), execution_(execution), block_(block) {}

  /// False if it had to leave.
  [[nodiscard]] GPUCCL_SHARED bool run(LaneTasks &tasks) const {
    ExecutorState &state = *execution_.state;
    if (round_.resumes && !Threads::all(!state.lanes[block_].block_left)) {
      return true;
    }
    const auto head = same_bits<Halves>(peek_vector(reinterpret_cast<const char *>(&state)));
    const uint64_t epoch = head.word[0];
    const Lanes lanes(execution_, epoch, tasks);
    bool going = !spins() || Threads::all(head.word[1] == 0);
    if (going && !round_.resumes) {
      GPUCCL_ROLLED
      for (unsigned lane = block_; lane < execution_.lanes; lane += execution_.blocks) {
        lanes.open(lane);
      }
    }
    going = going && take_turns(lanes, greets() && announce(epoch));
    if (Threads::leads()) {
      leave(epoch, going);
    }
    return going;
  }

private:
  using Lanes = LaneRun<std::conditional_t<Threads::alone, WireOf<Which, Threads, line_seats>,
                                           WireOf<Which, Threads>>,
                        Threads>;

  [[nodiscard]] GPUCCL_SHARED bool spins() const { return job_.status != nullptr; }
  /// On a stream, the node's ranks exchange headers as in any round, which finds disagreements.
  [[nodiscard]] GPUCCL_SHARED bool greets() const { return spins() && block_ == 0; }
  [[nodiscard]] GPUCCL_SHARED Lane<Threads> header_lane() const { return {job_, round_, 0}; }

  /// Returns whether no other kernel has the communicator.
  [[nodiscard]] GPUCCL_SHARED bool announce(uint64_t epoch) const {
    const Lane<Threads> lane = header_lane();
    if (Threads::leads()) {
      const ProxyRequest request{execution_.proxy_operation,
                                 static_cast<uint32_t>(epoch / slice_generations)};
      if (request.operation != 0) {
        post(&job_.status->proxy_request, same_bits<uint64_t>(request));
      }
      lane.counters().slots_shared = 1;
    }
    return lane.greet();
  }

  [[nodiscard]] GPUCCL_SHARED bool take_turns(const Lanes &lanes, bool was_free) const {
    const unsigned turns_per_report = divide_up(Threads::polls_per_report, execution_.spin_limit);
    Stall stall{};
    GPUCCL_ROLLED
    for (unsigned turn = 1;; ++turn) {
      bool finished = true;
      GPUCCL_ROLLED
      for (unsigned lane = block_; lane < execution_.lanes; lane += execution_.blocks) {
        finished &= lanes.run(lane, round_.resumes || turn > 1);
      }
      if (turn == 1 && greets()) {
        const Lane<Threads> lane = header_lane();
        const bool agreed = Threads::all(lane.greeted(was_free));
        lane.close(agreed, 0);
        if (!agreed) {
          return false;
        }
      }
      if (finished || !spins()) {
        return finished;
      }
      if (!Threads::all(!Threads::leads() || turn % turns_per_report != 0 || report(stall))) {
        return false;
      }
      Threads::relax();
    }
  }

  struct Stall {
    uint32_t positions;
    uint32_t since;
  };

  /// False if the kernel must leave.
  GPUCCL_SHARED bool report(Stall &stall) const {
    uint32_t positions = 0;
    GPUCCL_ROLLED
    for (unsigned lane = block_; lane < execution_.lanes; lane += execution_.blocks) {
      positions += execution_.state->lanes[lane].place.position;
    }
    const Watch<Threads> watch{job_.status, job_.launch, round_.kind};
    stall = {positions, Watch<Threads>::report(watch, Wait::unknown_peer,
                                               positions == stall.positions ? stall.since : 0)};
    return stall.since != 0;
  }

  /// The last block to be done with the call starts the next epoch.
  GPUCCL_SHARED void leave(uint64_t epoch, bool finished) const {
    ExecutorState &state = *execution_.state;
    state.lanes[block_].block_left = finished;
    if (!finished && !spins()) {
      return;
    }
    if (!finished) {
      post(&state.abandoned, 1);
    }
    if (execution_.blocks == 1 || add_to_tally(&state.blocks_left, 1) == execution_.blocks) {
      state.blocks_left = 0;
      post(&state.epoch, epoch + execution_.slices * slice_generations);
    }
  }

  const Job &job_;
  const Round &round_;
  const Execution &execution_;
  unsigned block_;
};

} // namespace gpuccl::stream
