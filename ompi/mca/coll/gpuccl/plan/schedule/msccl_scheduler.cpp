#include "plan/schedule/msccl_scheduler.hpp"

#include "plan/schedule/buffers.hpp"
#include "plan/schedule/digest.hpp"
#include "topo/xml.hpp"

#include <algorithm>
#include <filesystem>

namespace gpuccl::msccl {
namespace {

/// Sorted, since directories list their files in different orders on different hosts.
std::vector<std::string> files_in(const std::string &folder) {
  std::vector<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".xml" &&
        !entry->path().filename().string().starts_with('.')) {
      files.push_back(entry->path());
    }
    if (files.size() > Scheduler::most_files) {
      throw FileError(folder, 0,
                      "there are more than " + std::to_string(Scheduler::most_files) + " files");
    }
  }
  if (error) {
    throw FileError(folder, 0, "cannot be read: " + error.message());
  }
  std::ranges::sort(files);
  return files;
}

size_t memory_of(const Program &program) {
  size_t bytes = sizeof(program) + program.file.size() + program.name.size();
  for (const Schedule &part : program.parts) {
    bytes += sizeof(part) + part.lanes.capacity() * sizeof(Lane);
    for (const Lane &lane : part.lanes) {
      bytes += lane.steps.capacity() * sizeof(Step);
    }
  }
  return bytes;
}

void add_to(planner::Digest &digest, const Program &program) {
  const ScheduleShape &shape = program.shape();
  digest.add(program.protocol, program.least_bytes, program.most_bytes, shape.kind, shape.ranks,
             shape.root, shape.in_place, shape.block_chunks, shape.most_scratch_chunks);
  for (const Schedule &part : program.parts) {
    digest.add(part.lanes.size());
    for (const Lane &lane : part.lanes) {
      digest.add(lane.to.rank, lane.to.lane, lane.channel, lane.steps.size());
      for (const Step &step : lane.steps) {
        digest.add(step.receives, step.reads, step.accumulates, step.writes, step.sends,
                   step.after_lane, step.after_step, step.source.area, step.source.index,
                   step.target.area, step.target.index, step.count);
      }
    }
  }
}

bool suits(const Program &program, const topo::Plan &plan, const planner::Placement &placement) {
  if (program.shape().ranks != placement.ranks() ||
      (program.protocol == Protocol::ll128 && !plan.abilities.whole_lines)) {
    return false;
  }
  const topo::PathClass worst = std::ranges::max(plan.rings, {}, &topo::Channel::kind).kind;
  for (const Schedule &part : program.parts) {
    const planner::Seat from = placement.seat(part.rank);
    for (const Lane &lane : part.lanes) {
      const planner::Seat to =
          lane.to.rank == LaneAddress::no_rank ? from : placement.seat(lane.to.rank);
      if (from.node == to.node && plan.unrelayed(from.gpu, to.gpu).kind > worst) {
        return false;
      }
    }
  }
  return true;
}

} // namespace

const Program *Shortlist::pick(const Query &query) const {
  for (const Program *program : programs_) {
    const ScheduleShape &shape = program->shape();
    if (shape.kind != query.kind || shape.in_place != query.in_place ||
        (planner::has_root(shape.kind) && shape.root != query.root) ||
        (query.needs_same_bits && !program->proof.same_bits)) {
      continue;
    }
    const size_t bytes = query.block_bytes * planner::most_blocks(shape.kind, shape.ranks);
    if (bytes >= program->least_bytes && bytes <= program->most_bytes) {
      return program;
    }
  }
  return nullptr;
}

Scheduler::Scheduler(const std::string &folder, size_t memory) {
  planner::Digest digest;
  size_t used = 0;
  for (const std::string &file : files_in(folder)) {
    for (Program &program : read(file)) {
      used += memory_of(program);
      if (used > memory) {
        throw FileError(file, 0,
                        "with this file the folder's schedules take more than " +
                            std::to_string(memory) + " bytes");
      }
      add_to(digest, program);
      programs_.push_back(std::move(program));
    }
  }
  fingerprint_ = digest.value();
}

Shortlist Scheduler::shortlist(const topo::Plan &plan, const planner::Placement &placement) const {
  std::vector<const Program *> suited;
  for (const Program &program : programs_) {
    if (suits(program, plan, placement)) {
      suited.push_back(&program);
    }
  }
  return Shortlist(std::move(suited));
}

} // namespace gpuccl::msccl
