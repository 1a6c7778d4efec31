// Picks among a folder's MSCCL schedules. Nothing changes once it is made, so threads may share it.
#pragma once

#include "plan/schedule/msccl.hpp"
#include "plan/schedule/placement.hpp"
#include "topo/plan.hpp"

namespace gpuccl::msccl {

/// Equal on all ranks.
struct Query {
  gpuccl_kind kind = gpuccl_allreduce;
  size_t block_bytes = 0;
  int root = 0;
  bool in_place = false;
  /// Leave it on unless the operation is exact.
  bool needs_same_bits = true;
};

/// The programs that suit one communicator. They belong to the Scheduler, which must outlive this.
class Shortlist {
public:
  explicit Shortlist(std::vector<const Program *> programs = {}) : programs_(std::move(programs)) {}

  /// The first that fits, by file name. If null, the cost model chooses.
  [[nodiscard]] const Program *pick(const Query &query) const;

private:
  std::vector<const Program *> programs_;
};

class Scheduler {
public:
  static constexpr size_t most_files = 1024;
  static constexpr size_t default_memory = size_t{64} << 20;

  /// Reads and verifies every *.xml. Throws a FileError for the first that is faulty, or that takes
  /// the schedules beyond `memory` bytes.
  explicit Scheduler(const std::string &folder, size_t memory = default_memory);

  [[nodiscard]] const std::vector<Program> &programs() const { return programs_; }
  /// Ranks with equal fingerprints pick and run alike. Paths, names and spelling do not count.
  [[nodiscard]] uint64_t fingerprint() const { return fingerprint_; }

  /// Those for this many ranks whose protocol the machine can carry, and that join no two GPUs by
  /// a worse class of path than the plan's rings need.
  [[nodiscard]] Shortlist shortlist(const topo::Plan &plan,
                                    const planner::Placement &placement) const;

private:
  std::vector<Program> programs_;
  uint64_t fingerprint_ = 0;
};

} // namespace gpuccl::msccl
