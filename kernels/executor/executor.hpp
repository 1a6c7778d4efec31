// The executor: a thread block runs a lane, all its instructions for each slice in turn.
#pragma once

#include "kernels/executor/task_maker.hpp"
#include "kernels/protocols/line_protocol.hpp"
#include "kernels/protocols/simple_protocol.hpp"

namespace gpuccl {

/// A block's shared memory. Its threads make these side by side, which takes the address
/// arithmetic and the table's latency out of each hop.
struct LaneTasks {
  static constexpr unsigned capacity = 32;
  LaneTask task[capacity];
};

/// A Threads is the threads of one block: thread(), threads(), reach(), barrier(), and all(), which
/// also ANDs. Its first threads wait and its last one signals, so a wait overlaps the fence of a
/// signal.
template <class Wire, class Threads> class LaneRun {
public:
  GPUCCL_SHARED LaneRun(const Execution &execution, uint64_t epoch, LaneTasks &tasks)
      : execution_(execution), epoch_(epoch), tasks_(tasks) {}

  /// Comes first in a call, and lets the lane's sender start.
  GPUCCL_SHARED void open(unsigned lane) const {
    const TaskMaker<Wire> maker(execution_, epoch_, lane, 0);
    const unsigned bytes = maker.inbox_bytes();
    if (bytes == 0) {
      return;
    }
    // All protocols share the slots, so what an earlier call left could pass for a flag.
    if constexpr (Wire::flags_in_data) {
      char *const slots = maker.first_slot();
      GPUCCL_ROLLED
      for (unsigned at = Threads::thread() * vector_bytes; at < bytes;
           at += Threads::threads() * vector_bytes) {
        post_vector(slots + at, {});
      }
      Threads::barrier();
    }
    if (const Notice credit = maker.first_credit(); Threads::thread() == Threads::threads() - 1) {
      Wire::flags_in_data ? release(credit.flag, credit.generation)
                          : post(credit.flag, credit.generation);
    }
  }

  /// False if something was late. A run that `resumes` then carries on from there.
  [[nodiscard]] GPUCCL_SHARED bool run(unsigned lane, bool resumes) const {
    LanePlace &saved = execution_.state->lanes[lane].place;
    LanePlace place = resumes ? saved : LanePlace{};
    const unsigned end = lane_positions(execution_);
    bool on_time = true;
    GPUCCL_ROLLED
    while (on_time && place.position < end) {
      const unsigned count = smaller(end - place.position, unsigned{LaneTasks::capacity});
      GPUCCL_ROLLED
      for (unsigned i = Threads::thread(); i < count; i += Threads::threads()) {
        TaskMaker<Wire>(execution_, epoch_, lane, place.position + i).make(tasks_.task[i]);
        if (SliceWork &work = tasks_.task[i].work; work.has(Instruction::ranged)) {
          work.first_local = work.target = Threads::reach(work.target);
        }
      }
      Threads::barrier();
      GPUCCL_ROLLED
      for (unsigned i = 0; on_time && i < count; ++i) {
        on_time = perform(tasks_.task[i], place.seat);
        place.position += on_time ? 1 : 0;
      }
      // Until here the last thread may be signalling from a task, or another reading its place.
      Threads::barrier();
      if (Threads::thread() == 0) {
        saved = place;
      }
    }
    return on_time && (execution_.outboxes == nullptr || has_departed(lane));
  }

  /// False if something is late.
  GPUCCL_SHARED bool perform(const LaneTask &task, uint32_t &first_seat) const {
    const SliceWork work = task.work;
    if (work.flags == 0) {
      return true;
    }
    if ((work.has(SliceWork::waits) && !wait(task)) || !Wire::move(execution_, work, first_seat)) {
      return false;
    }
    // A thread has the same part of every chunk, so instructions need no barrier between them.
    if (work.has(SliceWork::signals)) {
      Threads::barrier();
      if (Threads::thread() == Threads::threads() - 1) {
        signal(task);
      }
    }
    return true;
  }

private:
  static constexpr unsigned polls_per_look = 64;

  /// A plain call's lane that has left goes on only once all have, so none should linger.
  [[nodiscard]] GPUCCL_SHARED bool any_has_left() const {
    return acquire(&execution_.state->block_tally) >> 32 != 0;
  }

  [[nodiscard]] GPUCCL_SHARED bool await(Notice notice) const {
    bool here = true;
    GPUCCL_ROLLED
    for (unsigned polls = 1;
         here && notice.flag != nullptr && acquire(notice.flag) < notice.generation; ++polls) {
      here = polls < execution_.spin_limit && (polls % polls_per_look != 0 || !any_has_left());
    }
    return here;
  }

  [[nodiscard]] GPUCCL_SHARED bool wait(const LaneTask &task) const {
    bool here = true;
    GPUCCL_ROLLED
    for (unsigned i = Threads::thread(); here && i < LaneTask::most_awaited;
         i += Threads::threads()) {
      here = await(task.awaited[i]);
    }
    return Threads::all(here);
  }

  [[nodiscard]] GPUCCL_SHARED bool has_departed(unsigned lane) const {
    return Threads::all(Threads::thread() != 0 ||
                        await(TaskMaker<Wire>(execution_, epoch_, lane, 0).last_departure()));
  }

  GPUCCL_SHARED static void signal(const LaneTask &task) {
    if (task.arrival.flag != nullptr) {
      release(task.arrival.flag, task.arrival.generation);
    }
    // A credit needs no fence, as the loads from that slot have given their values.
    if (task.credit.flag != nullptr) {
      post(task.credit.flag, task.credit.generation);
    }
    if (task.progress.flag != nullptr) {
      fence_lanes();
      post(task.progress.flag, task.progress.generation);
    }
  }

  const Execution &execution_;
  uint64_t epoch_;
  LaneTasks &tasks_;
};

/// A team of one thread takes `line_seats` at a time.
template <Protocol Which, class Threads,
          unsigned Seats = Which == Protocol::ll ? ll_seats : ll128_seats>
using WireOf = std::conditional_t<
    Which == Protocol::simple, SimpleProtocol<Threads>,
    LineProtocol<std::conditional_t<Which == Protocol::ll, LlFormat, Ll128Format>, Threads, Seats>>;

} // namespace gpuccl
