// How generators write steps.
#pragma once

#include "plan/schedule/buffers.hpp"

#include <unordered_map>

namespace gpuccl::planner {

/// Spells a step out, as in `Action().receive().read(mine).send()`.
struct Action : Step {
  explicit Action(uint32_t chunks = 1) { count = chunks; }

  Action &receive(bool wanted = true) {
    receives = wanted;
    return *this;
  }
  Action &read(ChunkIndex chunk, bool wanted = true) {
    reads = wanted;
    source = chunk;
    return *this;
  }
  Action &write(ChunkIndex chunk, bool wanted = true) {
    writes = wanted;
    target = chunk;
    return *this;
  }
  Action &send(bool wanted = true) {
    sends = wanted;
    return *this;
  }
};

inline ChunkIndex chunk_of(const ScheduleShape &shape, Area area, int block, int part) {
  return {area, block * shape.block_chunks + part};
}

/// Appends steps to a schedule's lanes, with the dependencies that make lanes use each chunk in the
/// order in which the steps were added. It leaves out what in place would copy a chunk onto itself.
class LaneWriter {
public:
  /// Lanes beyond this many cannot be waited for.
  static constexpr size_t most_awaited_lanes = INT16_MAX;

  /// The shape must be final, apart from `most_lanes`.
  explicit LaneWriter(Schedule &part) : part_(part), cells_(part.shape, part.rank) {}

  /// For steps that do not accumulate.
  void add(int lane, Step step);

private:
  struct Use {
    int lane = Step::no_lane;
    uint32_t step = 0;

    bool operator==(const Use &) const = default;
  };
  struct Uses {
    Use writer;
    std::vector<Use> readers;
  };

  [[nodiscard]] std::vector<Use> conflicts(int lane, const Step &step) const;
  void record(Use use, const Step &step);

  Schedule &part_;
  Cells cells_;
  std::unordered_map<size_t, Uses> uses_;
};

} // namespace gpuccl::planner
