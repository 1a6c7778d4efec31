// One block of the stream kernel. A Team is its threads, and how they copy and reduce.
#pragma once

#include "kernels/reductions.hpp"
#include "kernels/stream/line_round.hpp"
#include "kernels/stream/mail.hpp"
#include "kernels/stream/slot_round.hpp"

namespace gpuccl::stream {

union Desk {
  RoundDesk round;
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

template <class Team>
GPUCCL_SHARED void run_rounds(const Job &job, unsigned lane, RoundDesk &desk) {
  const Crew &crew = *following<Crew>(&job);
  const auto *round = following<Round>(&crew);
  bool going = true;
  GPUCCL_ROLLED
  for (unsigned index = 0; going && index < job.count; ++index) {
    if (lane < round->lanes && round->line_share > 0) {
      visit_reduction(round->reduction, LinesOfAny<Team>{job, *round, lane, going});
    } else if (lane < round->lanes) {
      going = SlotRound<Team>(Lane<Team>(job.status, crew, *round, lane), desk).run();
    }
    Team::all(true);
    round = following<Round>(following<Leg>(round), crew.ranks);
  }
}

template <class Team> GPUCCL_SHARED void wait_at_gate(const Job &job) {
  if (Team::leads()) {
    const Stay &stay = *following<Stay>(&job);
    const uint64_t turn = acquire(&stay.gate->closed) + 1;
    release(&stay.gate->opened, turn);
    if (!Watch<Team>{job.status, 0}.until(Watch<Team>::nobody,
                                          [&] { return acquire(&stay.gate->closed) >= turn; })) {
      post(Team::reach(stay.guard), 1);
    }
  }
}

/// The kernel that it waits for ends whatever happens.
template <class Team> GPUCCL_SHARED void wait_for_turn(const Job &job) {
  const Turn &turn = *following<Turn>(&job);
  Team::for_heralds(job.count, [&](unsigned lane) {
    while (acquire(&Team::reach(turn.counters)->lanes[lane].ticket) < turn.ticket) {
      Team::relax();
    }
  });
}

template <class Team>
GPUCCL_SHARED void run_block(const Program &program, unsigned block, Desk &desk) {
  const auto *job = reinterpret_cast<const Job *>(program.jobs);
  // A lone collective has its own copy of the code, which reads the arguments where they lie.
  if (has_lone_round(program, block) && first_round(program).line_share == 0) {
    const Lane<Team> lane(job->status, *following<Crew>(job), first_round(program), block);
    return static_cast<void>(SlotRound<Team>(lane, desk.round).run());
  }
  job = program.spilled != nullptr ? reinterpret_cast<const Job *>(program.spilled) : job;
  GPUCCL_ROLLED
  for (; block >= job->blocks;
       job = following<Job>(reinterpret_cast<const char *>(job), job->bytes)) {
    block -= job->blocks;
  }
  switch (static_cast<Job::Type>(job->type)) {
  case Job::Type::rounds: return run_rounds<Team>(*job, block, desk.round);
  case Job::Type::mail: return MailRun<Team>(*job, block, desk.mail).run();
  case Job::Type::turn: return wait_for_turn<Team>(*job);
  default: return wait_at_gate<Team>(*job);
  }
}

} // namespace gpuccl::stream
