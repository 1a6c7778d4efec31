// A collective within a node, as one rank's Round. Every pair deals directly, and
// reductions keep rank order.
#pragma once

#include "kernels/arithmetic/reductions.hpp"
#include "kernels/program/program.hpp"
#include "plan/schedule/kinds.h"

#include <span>

namespace gpuccl::stream {

using Blocks = std::span<const std::span<char>>;

struct RoundRequest {
  gpuccl_kind kind;
  int root;
  Reduction reduction;
  /// Each is contiguous. A buffer that this rank's call ignores has none.
  Blocks send;
  Blocks recv;
  ReductionFacts facts;
  /// Where a vote has told them: no rank's block is longer. Otherwise zero.
  size_t longest_of_all = 0;
};

/// Whether ranks cannot know the sizes of each other's blocks.
constexpr bool has_private_counts(gpuccl_kind kind) {
  return kind == gpuccl_alltoallv || kind == gpuccl_alltoallw || kind == gpuccl_gatherv ||
         kind == gpuccl_scatterv;
}

/// Leaves the signature, and all that says `registered` or `mapped`. There is room for a leg to
/// each rank.
Round write_round(const RoundRequest &request, const DeviceTeam &team, std::span<Leg> legs);

/// Whether peers could work on this rank's buffers where they are.
bool can_work_in_place(const Round &round, std::span<const Leg> legs);

} // namespace gpuccl::stream
