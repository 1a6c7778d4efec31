// An exchange for the executor, where no host can pace it. Blocks are cut into pieces, which a few
// lanes send in turn, and as many receive. So its memory does not grow with the ranks or the
// blocks.
//
// Invariant: every lane has its pieces in the order of their distance from sender to receiver, and
// then of their place in the block. The first piece that is left anywhere can therefore move.
#pragma once

#include "exec/schedule_program.hpp"

namespace gpuccl {

struct ExchangeProgram : ScheduleProgram {
  struct Flow {
    int rank;
    std::span<char> block;
  };

  /// By side, in the order of peer_blocks_of(). A proxy carries them all.
  explicit ExchangeProgram(const std::array<std::vector<Flow>, 2> &flows);

  /// In place of a call's block. Never zero, as all ranks must count one slice.
  size_t longest_piece = 1;
};

} // namespace gpuccl
