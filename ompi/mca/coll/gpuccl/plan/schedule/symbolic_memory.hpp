// Every rank's chunks as terms. It finds races, reads of what was never written, and wrong results.
#pragma once

#include "plan/schedule/buffers.hpp"
#include "plan/schedule/history.hpp"
#include "plan/schedule/terms.hpp"

namespace gpuccl::planner {

/// Its functions throw a ScheduleError.
class SymbolicMemory {
public:
  SymbolicMemory(const ScheduleShape &shape, History &history);

  /// Carries out one of a step's chunks, and returns its value. `received` counts if it receives.
  Term run(Moment now, const Step &step, uint32_t offset, Term received);
  /// Checks all outputs. Returns whether an Allreduce's are the same expressions on all ranks.
  [[nodiscard]] bool check_results() const;

private:
  static constexpr uint32_t no_reader = UINT32_MAX;

  struct Cell {
    Term term = unwritten;
    Moment writer = never;
    /// The latest of those since the write, in `readers_`.
    uint32_t reader = no_reader;
  };
  struct Reader {
    Moment moment;
    uint32_t before;
  };
  struct Rank {
    Cells layout;
    std::vector<Cell> cells;
  };

  Cell &cell_at(Moment now, ChunkIndex chunk);
  Term read(Moment now, ChunkIndex chunk);
  void write(Moment now, ChunkIndex chunk, Term term);
  Term reduce(Moment now, std::span<const Term> operands);
  void check_order(Access earlier, Access later, ChunkIndex chunk);
  void check_result(int rank, ChunkIndex chunk, const Cell &cell) const;

  const ScheduleShape &shape_;
  History &history_;
  Terms terms_;
  std::vector<Rank> ranks_;
  std::vector<Reader> readers_;
};

} // namespace gpuccl::planner
