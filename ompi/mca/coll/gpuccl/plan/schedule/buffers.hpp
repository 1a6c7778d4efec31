// What one rank's input and output hold in each collective, and how MPI_IN_PLACE overlays them.
#pragma once

#include "plan/schedule/schedule.hpp"

#include <cstddef>
#include <string>
#include <string_view>

namespace gpuccl::planner {

/// As MPI spells it, in lower case.
std::string_view name_of(gpuccl_kind kind);
/// Such as "scratch chunk 3".
std::string name_of(ChunkIndex chunk);

/// Whether a schedule can express it: its blocks are equal, and go to all ranks or by a root.
bool has_schedules(gpuccl_kind kind);
bool has_root(gpuccl_kind kind);
bool combines(gpuccl_kind kind);
inline bool is_prefix(gpuccl_kind kind) { return kind == gpuccl_scan || kind == gpuccl_exscan; }
/// Whether the larger buffer has a block for each rank.
bool has_block_for_each_rank(gpuccl_kind kind);
inline int most_blocks(gpuccl_kind kind, int ranks) {
  return has_block_for_each_rank(kind) ? ranks : 1;
}

/// A block of the output is that block of those ranks' inputs, reduced.
struct Origin {
  int first_rank;
  int last_rank;
  int block;
};

Origin origin_of(const ScheduleShape &shape, int rank, int output_block);

/// Numbers the chunks of a rank's memory as cells. Chunks that overlay each other share one.
class Cells {
public:
  Cells(const ScheduleShape &shape, int rank);

  [[nodiscard]] size_t size() const { return first(Area::scratch) + chunks(Area::scratch); }
  [[nodiscard]] size_t chunks(Area area) const { return spans_[static_cast<size_t>(area)].chunks; }
  [[nodiscard]] size_t of(ChunkIndex chunk) const { return first(chunk.area) + chunk.index; }
  /// MPI lets a collective change its input only where the result replaces it.
  [[nodiscard]] bool is_read_only(size_t cell) const {
    return keeps_input_ && cell - first(Area::input) < chunks(Area::input);
  }

private:
  struct Span {
    size_t first = 0;
    size_t chunks = 0;
  };

  [[nodiscard]] size_t first(Area area) const { return spans_[static_cast<size_t>(area)].first; }

  Span spans_[3];
  bool keeps_input_ = true;
};

} // namespace gpuccl::planner
