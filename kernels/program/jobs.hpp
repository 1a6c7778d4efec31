// One block of the stream kernel. `Threads` says which they are, and how they copy and reduce.
#pragma once

#include "kernels/all_pairs/line_round.hpp"
#include "kernels/all_pairs/slot_round.hpp"
#include "kernels/arithmetic/reductions.hpp"
#include "kernels/executor/schedule_block.hpp"
#include "kernels/p2p/send_receive.hpp"

namespace gpuccl::stream {

struct ScheduleShared {
  /// A copy, as the jobs may be in host memory. It has no constructor here.
  alignas(Execution) char execution[sizeof(Execution)];
  LaneTasks tasks;
};

union BlockShared {
  RoundShared round;
  ScheduleShared schedule;
  P2pShared p2p;
};

template <class Op, class Threads>
GPUCCL_SHARED_CALL bool run_lines(const Job &job, const Round &round, unsigned lane) {
  return LineRound<Op, Threads>(Lane<Threads>(job, round, lane)).run();
}

// Inlined a second time, it makes hipcc spill.
template <class Threads>
GPUCCL_SHARED_CALL bool run_slots(const Job &job, const Round &round, unsigned lane,
                                  RoundShared &shared) {
  return SlotRound<Threads>(Lane<Threads>(job, round, lane), shared).run();
}

template <class Threads> struct LinesOfAny {
  const Job &job;
  const Round &round;
  unsigned lane;
  bool &going;

  template <class Op> GPUCCL_SHARED void operator()(Op /*op*/) const {
    if constexpr (has_lines<Op>) {
      going = run_lines<Op, Threads>(job, round, lane);
    }
  }
};

template <Protocol Which, class Threads>
GPUCCL_SHARED_CALL bool run_schedule_with(const Job &job, const Round &round, unsigned block,
                                          ScheduleShared &shared) {
  const auto &execution = *reinterpret_cast<const Execution *>(shared.execution);
  return ScheduleBlock<Which, Threads>(job, round, execution, block).run(shared.tasks);
}

template <class Threads>
GPUCCL_SHARED bool run_schedule(const Job &job, const Round &round, unsigned block,
                                ScheduleShared &shared) {
  const Execution &given = execution_of(round);
  GPUCCL_ROLLED
  for (unsigned word = Threads::thread(); word * sizeof(uint64_t) < given.used_bytes();
       word += Threads::threads()) {
    reinterpret_cast<uint64_t *>(shared.execution)[word] =
        reinterpret_cast<const uint64_t *>(&given)[word];
  }
  Threads::barrier();
  Execution &execution = *reinterpret_cast<Execution *>(shared.execution);
  Threads::reach_all(execution);
  if (block >= execution.blocks) {
    return true;
  }
  switch (execution.protocol) {
  case Protocol::ll: return run_schedule_with<Protocol::ll, Threads>(job, round, block, shared);
  case Protocol::ll128:
    return run_schedule_with<Protocol::ll128, Threads>(job, round, block, shared);
  default: return run_schedule_with<Protocol::simple, Threads>(job, round, block, shared);
  }
}

/// A barrier between all blocks of the job. False if the kernel must leave.
template <class Threads> GPUCCL_SHARED bool meet_blocks(const Job &job) {
  Counters &counters = *Threads::reach(following<DeviceTeam>(&job)->counters);
  bool going = true;
  if (Threads::leads()) {
    const uint64_t passed = acquire(&counters.barriers);
    if (add_to_tally(&counters.arrivals, 1) == job.blocks) {
      counters.arrivals = 0;
      release(&counters.barriers, passed + 1);
    }
    going = Watch<Threads>{job.status, job.launch, 0}.until(
        Watch<Threads>::nobody, [&] { return acquire(&counters.barriers) != passed; });
  }
  return Threads::all(going);
}

template <class Threads>
GPUCCL_SHARED bool run_rounds(const Job &job, unsigned lane, BlockShared &shared) {
  const DeviceTeam &team = *following<DeviceTeam>(&job);
  const Round *round = &first_round(job);
  bool going = true;
  GPUCCL_ROLLED
  for (unsigned left = job.count; going && left > 0; --left) {
    const bool scheduled = round->scheduled;
    if (scheduled) {
      going = run_schedule<Threads>(job, *round, lane, shared.schedule);
    } else if (lane < round->lanes && round->line_share > 0) {
      visit_reduction(round->reduction, LinesOfAny<Threads>{job, *round, lane, going});
    } else if (lane < round->lanes) {
      going = run_slots<Threads>(job, *round, lane, shared.round);
    }
    Threads::barrier();
    const unsigned rest = scheduled ? execution_of(*round).used_bytes() : team.ranks * sizeof(Leg);
    round = following<Round>(following<char>(round), rest);
    // A schedule lays out all lanes' slots in its own way.
    if (going && left > 1 && (scheduled || round->scheduled)) {
      going = meet_blocks<Threads>(job);
    }
  }
  return going;
}

/// The kernel that it waits for ends whatever happens.
template <class Threads> GPUCCL_SHARED void wait_for_turn(const Job &job) {
  const Turn &turn = *following<Turn>(&job);
  Threads::for_sync_threads(job.count, [&](unsigned lane) {
    while (acquire(&turn.tickets[lane]) < turn.ticket) {
      Threads::relax();
    }
  });
}

/// False if a plain call's kernel must be launched again.
template <class Threads>
GPUCCL_SHARED bool run_block(const Program &program, unsigned block, BlockShared &shared) {
  const Job *job = &first_job(program);
  // A lone collective has its own copy of the code, which reads the arguments where they lie.
  if (has_lone_round(program, block)) {
    if (const Round &round = first_round(*job); round.line_share == 0 && !round.scheduled) {
      const Lane<Threads> lane(*job, round, block);
      return SlotRound<Threads>(lane, shared.round).run();
    }
  }
  job = program.spilled != nullptr ? reinterpret_cast<const Job *>(program.spilled) : job;
  GPUCCL_ROLLED
  for (; block >= job->blocks;
       job = following<Job>(reinterpret_cast<const char *>(job), job->bytes)) {
    block -= job->blocks;
  }
  switch (static_cast<Job::Type>(job->type)) {
  case Job::Type::rounds: return run_rounds<Threads>(*job, block, shared);
  case Job::Type::p2p: SendReceive<Threads>(*job, block, shared.p2p).run(); break;
  default: wait_for_turn<Threads>(*job);
  }
  return true;
}

} // namespace gpuccl::stream
