#include "exec/program_writer.hpp"

namespace gpuccl {

void ProgramWriter::open_job(stream::Job::Type type, stream::Status *status) {
  job_.status = status;
  job_.type = static_cast<uint32_t>(type);
  job_start_ = words_.size();
  append(std::span(&job_, 1));
}

void ProgramWriter::close_job(size_t count, unsigned blocks) {
  job_.bytes = static_cast<uint32_t>((words_.size() - job_start_) * sizeof(uint64_t));
  job_.count = count;
  job_.blocks = blocks;
  std::memcpy(&words_[job_start_], &job_, sizeof job_);
  blocks_ += blocks;
}

void ProgramWriter::open_rounds(stream::Status *status, const stream::DeviceTeam &team,
                                std::span<char *const> inboxes) {
  open_job(stream::Job::Type::rounds, status);
  stream::DeviceTeam own = team;
  own.inbox = inboxes.empty() ? nullptr : inboxes[team.rank];
  append(std::span(&own, 1));
  inboxes_ = inboxes;
  rounds_ = round_blocks_ = 0;
}

void ProgramWriter::close_rounds() {
  WrittenRound(&words_[job_start_]).team.inboxes_at =
      (words_.size() - job_start_) * sizeof(uint64_t) - sizeof(stream::Job);
  append(inboxes_);
  close_job(rounds_, round_blocks_);
}

void ProgramWriter::add_round(const stream::Round &round, std::span<const stream::Leg> legs) {
  append(std::span(&round, 1));
  append(legs);
  ++rounds_;
  round_blocks_ = std::max<unsigned>(round_blocks_, round.lanes);
}

void ProgramWriter::add_round(stream::Round round, const Execution &execution) {
  round.scheduled = true;
  round.lanes = 1;
  add_round(round, std::span<const stream::Leg>());
  append(std::span(reinterpret_cast<const char *>(&execution), execution.used_bytes()));
  round_blocks_ = std::max<unsigned>(round_blocks_, execution.blocks);
}

} // namespace gpuccl
