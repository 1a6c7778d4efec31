#include "plan/node_plan.hpp"

#include "core/error.hpp"
#include "plan/algorithms/patterns.hpp"
#include "plan/schedule/cost_model.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

gpuccl_kind kind_of(const CallDescriptor &offer) {
  return static_cast<gpuccl_kind>(offer.signature.kind);
}

/// Nothing if no transport is left for that buffer.
std::optional<Access> access_to(const BufferDescriptor &buffer, bool owner_serves_alone,
                                bool on_gpu, unsigned transports) {
  const bool on_device = buffer.residence >= Residence::device;
  if (buffer.residence == Residence::empty) {
    return Access::none;
  }
  if (owner_serves_alone && on_device == on_gpu && !buffer.must_pass) {
    return Access::own;
  }
  if (buffer.exported() && (transports & zero_copy) != 0) {
    return Access::mapped;
  }
  if (on_device && (transports & arena) != 0) {
    return Access::arena;
  }
  return (transports & shm) != 0 ? std::optional(Access::window) : std::nullopt;
}

/// What crosses between ranks, for each rank.
size_t mean_traffic(std::span<const Transfer> transfers, size_t ranks) {
  size_t total = 0;
  for (const Transfer &transfer : transfers) {
    const size_t copies = std::max(transfer.sources.ranks, transfer.targets.ranks);
    total += transfer.bytes * copies *
             (transfer.shape == Shape::transpose ? ranks
              : transfer.shape == Shape::swap    ? 2
                                                 : 1);
  }
  return total / ranks;
}

} // namespace

void NodePlan::choose_anew(const Node &node) {
  bool declined = false;
  bool attached = true;
  bool unprobed = false;
  bool in_place = false;
  int odd_rank = 0;
  uint64_t gpu_ranks = 0;
  on_gpu = by_copy_engines = false;
  within_one_gpu = node.meshed && (node.transports & zero_copy) != 0;
  path = {Algorithm::with_vote, Backend::cpu, shm};
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const CallDescriptor &theirs = offer(rank);
    odd_rank = odd_rank == 0 && theirs.signature != offer(0).signature ? rank : odd_rank;
    const BufferDescriptor &recv = theirs.buffers[recv_side];
    declined |= theirs.declines;
    attached &= theirs.attached;
    in_place |= theirs.in_place;
    within_one_gpu &=
        theirs.gpu == offer(0).gpu && (recv.exported() || recv.residence == Residence::empty);
    if (theirs.generation != 0) {
      declined |= on_gpu && theirs.backend != path.backend;
      unprobed |= theirs.generation != node.members[rank].probed;
      unprobed |= (gpu_ranks & ~node.members[rank].probed_with) != 0;
      gpu_ranks |= uint64_t{1} << rank;
      on_gpu = true;
      path.backend = theirs.backend;
    }
  }

  if (odd_rank != 0) {
    // Open MPI lets host programs get away with unequal sizes, so gpuccl must too.
    Signature resized = offer(odd_rank).signature;
    resized.block_bytes = offer(0).signature.block_bytes;
    if (on_gpu || resized != offer(0).signature) {
      throw disagreement(node.program_rank(0), offer(0).signature, node.program_rank(odd_rank),
                         offer(odd_rank).signature);
    }
    declined = true;
  }
  const bool taken = attached || on_gpu ||
                     node.keeps_host_from_stock(kind_of(offer(0)), offer(0).signature.reduction());
  if (declined || !taken || !list_transfers(node, in_place && !attached)) {
    way = Way::stock;
  } else if (attached) {
    way = Way::with_vote;
  } else if (unprobed && node.ranks() > 1) {
    way = Way::probe;
  } else {
    assign_servers(node);
    way = assign_access(node);
    // A schedule may sum in another order, so the choice of one must not hang on what has been
    // mapped so far. All the other ways keep rank order.
    if (!all_mappable()) {
      weigh_copy_engines(node);
    }
    if (way != Way::stock && !by_copy_engines) {
      weigh_connections(node);
    }
    weigh_copy_engines(node);
  }
}

bool NodePlan::list_transfers(const Node &node, bool in_place) {
  shapes.resize(offers.size());
  std::ranges::transform(offers, shapes.begin(), &PostedDescriptor::shapes);
  const auto misfit = gpuccl::list_transfers(
      {kind_of(offer(0)), static_cast<int>(offer(0).signature.root), in_place, shapes}, transfers);
  if (misfit && misfit->sent > misfit->expected) {
    throw gpuccl::misfit(offer(0).signature, node.program_rank(misfit->source), misfit->sent,
                         node.program_rank(misfit->target), misfit->expected);
  }
  return !misfit;
}

void NodePlan::assign_servers(const Node &node) {
  // Host buffers are served by every core, unless the CPU stands in for a GPU.
  const bool by_cores = !on_gpu && !node.settings.cpu_device;
  std::array<uint64_t, max_node_ranks> gpus;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const uint64_t gpu = node.settings.layout.nodes > 0 ? node.members[rank].layout_gpu
                         : by_cores                     ? rank
                                                        : offer(rank).gpu;
    gpus[rank] = offer(rank).generation != 0 || !on_gpu ? gpu : no_gpu;
  }
  const Algorithm wanted = node.settings.algorithms[kind_of(offer(0))];
  servers = choose_servers(wanted < Algorithm::first_method ? wanted : Algorithm::automatic,
                           std::span(gpus).first(offers.size()));
  if (servers.linked && !by_cores && cost::spares_root(kind_of(offer(0)), servers.count)) {
    servers.spared = servers.of_rank[offer(0).signature.root];
  }
}

unsigned NodePlan::sharers_of(int rank) const {
  return std::ranges::count_if(
      offers, [&](const PostedDescriptor &other) { return other.offer.gpu == offer(rank).gpu; });
}

bool NodePlan::may_share() const {
  // Whether calls meet is chance, so sharing must not change their bits.
  const bool small = schedule.scheduled.predicted &&
                     !facts_of(offer(0).signature.reduction()).rounds &&
                     !cost::sharing_out_pays(longest_bytes);
  return on_gpu && !offer(0).blocking &&
         (way == Way::pipeline || way == Way::all_pairs || (way == Way::schedule && small));
}

bool NodePlan::all_mappable() const {
  return std::ranges::all_of(offers, [](const PostedDescriptor &posted) {
    return std::ranges::all_of(posted.offer.buffers, [](const BufferDescriptor &buffer) {
      return buffer.residence == Residence::empty || buffer.residence >= Residence::mappable;
    });
  });
}

void NodePlan::weigh_copy_engines(const Node &node) {
  const bool has_rivals = std::ranges::any_of(
      offers, [](const PostedDescriptor &posted) { return posted.offer.has_rivals; });
  if ((way != Way::pipeline && way != Way::all_pairs) || !on_gpu ||
      ((path.transports & arena) == 0 && !has_rivals) || (node.transports & shm) == 0 ||
      facts_of(offer(0).signature.reduction()).has_holes ||
      node.settings.algorithms[kind_of(offer(0))] != Algorithm::automatic) {
    return;
  }
  unsigned sharers = node.settings.copy_engine || has_rivals ? 2 : 1;

  size_t most_blocks = 0;
  const bool pretended = node.settings.layout.nodes > 0 && servers.linked;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    if (offer(rank).time_sliced && !pretended) {
      sharers = std::max(sharers, sharers_of(rank));
    }
    for (const BufferShape &shape : shapes[rank]) {
      most_blocks = std::max<size_t>(most_blocks, shape.blocks);
    }
  }
  if (sharers == 1 || std::ranges::any_of(shapes, in_pieces) ||
      !cost::host_pays(longest_bytes * most_blocks, sharers)) {
    return;
  }
  std::array<uint64_t, max_node_ranks> cores;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    cores[rank] = rank;
    std::ranges::replace_if(
        access[rank], [](Access one) { return one != Access::none; }, Access::window);
  }
  servers = choose_servers(Algorithm::automatic, std::span(cores).first(offers.size()));
  servers.launch = false;
  sum_up_access();
  exposed_ranks = passing_ranks;
  way = Way::pipeline;
  on_gpu = false;
  by_copy_engines = true;
  path.algorithm = servers.algorithm;
  path.transports = shm | copy_engine;
}

void NodePlan::sum_up_access() {
  longest_bytes = granule;
  for (const Transfer &transfer : transfers) {
    longest_bytes = std::max(longest_bytes, round_up(transfer.bytes, granule));
  }
  exposed_ranks = passing_ranks = passage_bytes = 0;
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    for (const Side side : {send_side, recv_side}) {
      exposed_ranks |= uint64_t{access[rank][side] == Access::mapped} << rank;
      if (access[rank][side] >= Access::arena) {
        passing_ranks |= uint64_t{1} << rank;
        passage_bytes = std::max(passage_bytes, longest_bytes * offers[rank].offer.blocks[side]);
      }
    }
  }
}

NodePlan::Way NodePlan::assign_access(const Node &node) {
  const unsigned usable = node.transports & (node.meshed ? ~0U : unsigned{shm});
  unsigned transports = 0;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const bool alone = servers.count == 1 && servers.includes(rank);
    for (const Side side : {send_side, recv_side}) {
      const auto found = access_to(offer(rank).buffers[side], alone, on_gpu, usable);
      if (!found) {
        return Way::stock;
      }
      access[rank][side] = *found;
      transports |= *found == Access::mapped   ? zero_copy
                    : *found == Access::arena  ? arena
                    : *found == Access::window ? shm
                                               : 0;
    }
  }
  if (transports == zero_copy && servers.count > 1 &&
      node.settings.algorithms[kind_of(offer(0))] != Algorithm::direct &&
      !cost::sharing_out_pays(mean_traffic(transfers, offers.size()))) {
    servers.keep_first();
    std::ranges::replace(access[servers.ranks[0]], Access::mapped, Access::own);
  }

  sum_up_access();
  path.algorithm = servers.algorithm;
  path.transports = static_cast<uint16_t>(transports != 0 ? transports : unsigned{zero_copy});
  return Way::pipeline;
}

} // namespace gpuccl
