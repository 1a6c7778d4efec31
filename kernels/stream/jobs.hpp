// One block of the stream kernel. A Team is its threads, and how they copy and reduce.
#pragma once

#include "kernels/reductions.hpp"
#include "kernels/stream/line_round.hpp"
#include "kernels/stream/mail.hpp"
#include "kernels/stream/schedule_block.hpp"
#include "kernels/stream/slot_round.hpp"

namespace gpuccl::stream {

struct ScheduleDesk {
  /// A copy, as the jobs may be in host memory. It has no constructor here.
  alignas(Execution) char execution[sizeof(Execution)];
  LaneTasks tasks;
};

union Desk {
  RoundDesk round;
  ScheduleDesk schedule;
  MailDesk mail;
};

template <class Op, class Team>
GPUCCL_SHARED_CALL bool run_lines(Status *status, const Crew &crew, const Round &round,
                                  unsigned lane) {
  return LineRound<Op, Team>(Lane<Team>(status, crew, round, lane)).run();
}

template <class Team> struct LinesOfAny {
  const Job &job;
  const Round &round;
  unsigned lane;
  bool &going;

  template <class Op> GPUCCL_SHARED void operator()(Op /*op*/) const {
    if constexpr (has_lines<Op>) {
      going = run_lines<Op, Team>(job.status, *following<Crew>(&job), round, lane);
    }
  }
};

template <Protocol Which, class Team>
GPUCCL_SHARED_CALL bool run_schedule_with(const Job &job, const Round &round, unsigned block,
                                          ScheduleDesk &desk) {
  const auto &execution = *reinterpret_cast<const Execution *>(desk.execution);
  return ScheduleBlock<Which, Team>(job, round, execution, block).run(desk.tasks);
}

template <class Team>
GPUCCL_SHARED bool run_schedule(const Job &job, const Round &round, unsigned block,
                                ScheduleDesk &desk) {
  const Execution &given = execution_of(round);
  GPUCCL_ROLLED
  for (unsigned word = Team::thread(); word * sizeof(uint64_t) < given.used_bytes();
       word += Team::threads()) {
    reinterpret_cast<uint64_t *>(desk.execution)[word] =
        reinterpret_cast<const uint64_t *>(&given)[word];
  }
  Team::barrier();
  Execution &execution = *reinterpret_cast<Execution *>(desk.execution);
  Team::reach_all(execution);
  if (block >= execution.blocks) {
    return true;
  }
  switch (execution.protocol) {
  case Protocol::ll: return run_schedule_with<Protocol::ll, Team>(job, round, block, desk);
  case Protocol::ll128: return run_schedule_with<Protocol::ll128, Team>(job, round, block, desk);
  default: return run_schedule_with<Protocol::simple, Team>(job, round, block, desk);
  }
}

/// A barrier between all blocks of the job. False if the kernel must leave.
template <class Team> GPUCCL_SHARED bool meet_blocks(const Job &job) {
  Counters &counters = *Team::reach(following<Crew>(&job)->counters);
  bool going = true;
  if (Team::leads()) {
    const uint64_t passed = acquire(&counters.barriers);
    if (add_to_tally(&counters.arrivals, 1) == job.blocks) {
      counters.arrivals = 0;
      release(&counters.barriers, passed + 1);
    }
    going = Watch<Team>{job.status, 0}.until(Watch<Team>::nobody,
                                             [&] { return acquire(&counters.barriers) != passed; });
  }
  return Team::all(going);
}

template <class Team> GPUCCL_SHARED bool run_rounds(const Job &job, unsigned lane, Desk &desk) {
  const Crew &crew = *following<Crew>(&job);
  const Round *round = &first_round(job);
  bool going = true;
  GPUCCL_ROLLED
  for (unsigned left = job.count; going && left > 0; --left) {
    const bool scheduled = round->scheduled;
    if (scheduled) {
      going = run_schedule<Team>(job, *round, lane, desk.schedule);
    } else if (lane < round->lanes && round->line_share > 0) {
      visit_reduction(round->reduction, LinesOfAny<Team>{job, *round, lane, going});
    } else if (lane < round->lanes) {
      going = SlotRound<Team>(Lane<Team>(job.status, crew, *round, lane), desk.round).run();
    }
    Team::barrier();
    const unsigned rest = scheduled ? execution_of(*round).used_bytes() : crew.ranks * sizeof(Leg);
    round = following<Round>(following<char>(round), rest);
    // A schedule lays out all lanes' slots in its own way.
    if (going && left > 1 && (scheduled || round->scheduled)) {
      going = meet_blocks<Team>(job);
    }
  }
  return going;
}

/// The kernel that it waits for ends whatever happens.
template <class Team> GPUCCL_SHARED void wait_for_turn(const Job &job) {
  const Turn &turn = *following<Turn>(&job);
  Team::for_heralds(job.count, [&](unsigned lane) {
    while (acquire(&turn.tickets[lane]) < turn.ticket) {
      Team::relax();
    }
  });
}

/// False if a plain call's kernel must be launched again.
template <class Team>
GPUCCL_SHARED bool run_block(const Program &program, unsigned block, Desk &desk) {
  const Job *job = &first_job(program);
  // A lone collective has its own copy of the code, which reads the arguments where they lie.
  if (has_lone_round(program, block)) {
    if (const Round &round = first_round(*job); round.line_share == 0 && !round.scheduled) {
      const Lane<Team> lane(job->status, *following<Crew>(job), round, block);
      return SlotRound<Team>(lane, desk.round).run();
    }
  }
  job = program.spilled != nullptr ? reinterpret_cast<const Job *>(program.spilled) : job;
  GPUCCL_ROLLED
  for (; block >= job->blocks;
       job = following<Job>(reinterpret_cast<const char *>(job), job->bytes)) {
    block -= job->blocks;
  }
  switch (static_cast<Job::Type>(job->type)) {
  case Job::Type::rounds: return run_rounds<Team>(*job, block, desk);
  case Job::Type::mail: MailRun<Team>(*job, block, desk.mail).run(); break;
  default: wait_for_turn<Team>(*job);
  }
  return true;
}

} // namespace gpuccl::stream
