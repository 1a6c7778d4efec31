#include "core/mates_stage.hpp"

#include "connect/cluster.hpp"

namespace gpuccl {
namespace {

/// The mates' blocks need not follow each other.
gpuccl_kind with_displacements(gpuccl_kind kind) {
  switch (kind) {
  case gpuccl_allgather: return gpuccl_allgatherv;
  case gpuccl_alltoall: return gpuccl_alltoallv;
  case gpuccl_gather: return gpuccl_gatherv;
  case gpuccl_scatter: return gpuccl_scatterv;
  default: return kind;
  }
}

bool is_rooted(gpuccl_kind kind) {
  return with_displacements(kind) == gpuccl_gatherv || with_displacements(kind) == gpuccl_scatterv;
}

} // namespace

bool MatesStage::is_needed(const Cluster &cluster, const Collective &collective) {
  return cluster.planning->mates.size() > 1 &&
         (!is_rooted(collective.call.kind) || cluster.is_mate(collective.call.root));
}

gpuccl_call MatesStage::describe(const Part &mates, const Collective &whole) {
  gpuccl_call call = whole.call;
  call.kind = with_displacements(call.kind);
  call.root = is_rooted(call.kind) ? gpuccl_rank_in_part(&mates.mpi, call.root) : 0;
  if (!goes_to_neighbors(call.kind) && whole.send.blocks() > 1 && !whole.in_place) {
    select(mates, call.send, arrays_[send_side]);
  }
  if (!goes_to_neighbors(call.kind) && whole.recv.blocks() > 1) {
    select(mates, call.recv, arrays_[recv_side]);
  }
  return call;
}

void MatesStage::select(const Part &mates, gpuccl_arguments &arguments, Arrays &arrays) {
  for (const int rank : mates.ranks) {
    arrays.counts.push_back(static_cast<ptrdiff_t>(count_of(arguments, rank)));
    arrays.displacements.push_back(arguments.displacements.values != nullptr
                                       ? gpuccl_number(arguments.displacements, rank)
                                       : rank * arguments.count);
    if (arguments.types != nullptr) {
      arrays.types.push_back(arguments.types[rank]);
    }
  }
  arguments.counts = {arrays.counts.data(), true};
  arguments.displacements = {arrays.displacements.data(), true};
  arguments.types = arguments.types != nullptr ? arrays.types.data() : nullptr;
}

} // namespace gpuccl
