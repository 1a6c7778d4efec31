#include "exec/all_pairs_run.hpp"

#include "plan/algorithms/patterns.hpp"
#include "plan/algorithms/stream_round.hpp"

namespace gpuccl {

bool AllPairsRun::advance() {
  if (!kernel_->advance()) {
    return false;
  }
  if (round_ + 1 == rounds_) {
    return true;
  }
  ++round_;
  launch();
  return false;
}

std::span<char> AllPairsRun::block(Side side, int index) const {
  const Description &description = agreed_.own().description();
  return {description.spot(side, index, 0, nullptr).address,
          description.shape(side).bytes_of(index)};
}

void AllPairsRun::list_neighbors_blocks(BlockLists &blocks) const {
  const int me = connections_.team().rank;
  for (const Transfer &transfer : agreed_.plan.transfers) {
    if (transfer.repeat == round_ && transfer.sources.first_rank == me) {
      blocks[send_side][transfer.targets.first_rank] = block(send_side, transfer.sources.block);
    }
    if (transfer.repeat == round_ && transfer.targets.first_rank == me) {
      blocks[recv_side][transfer.sources.first_rank] = block(recv_side, transfer.targets.block);
    }
  }
}

void AllPairsRun::launch() {
  constexpr uint8_t time_sliced_spin_limit = 8;
  const Description &description = agreed_.own().description();
  const stream::DeviceTeam &team = connections_.team();
  const auto kind = static_cast<gpuccl_kind>(description.signature.kind);
  const bool to_neighbors = goes_to_neighbors(kind);
  BlockLists blocks;
  std::array<stream::Blocks, 2> buffers;
  for (const Side side : {send_side, recv_side}) {
    const int count = to_neighbors ? team.ranks : description.shape(side).blocks;
    for (int index = 0; !to_neighbors && index < count; ++index) {
      blocks[side][index] = block(side, index);
    }
    buffers[side] = std::span(blocks[side]).first(count);
  }
  if (to_neighbors) {
    list_neighbors_blocks(blocks);
  }

  std::array<stream::Leg, max_node_ranks> room;
  const std::span legs = std::span(room).first(team.ranks);
  stream::Round round = write_round({to_neighbors ? gpuccl_alltoallv : kind,
                                     static_cast<int>(description.signature.root),
                                     description.reduction, buffers[send_side], buffers[recv_side],
                                     description.facts, agreed_.plan.longest_bytes},
                                    team, legs);
  // A peer that waits for this GPU cannot arrive until the kernel leaves.
  round.spin_limit = connections_.executor().takes_turns ? time_sliced_spin_limit : 0;
  ProgramWriter writer;
  writer.open_rounds(nullptr, team, connections_.inboxes());
  writer.add_round(round, legs);
  writer.close_rounds();
  kernel_.emplace(*agreed_.own().gpu(), writer, queue_);
}

} // namespace gpuccl
