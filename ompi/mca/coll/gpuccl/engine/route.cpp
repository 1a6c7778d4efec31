#include "engine/route.hpp"

#include "engine/error.hpp"
#include "schedule/cost_model.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

std::string describe(const Offer::Signature &signature) {
  return std::string(name_of(static_cast<gpuccl_kind>(signature.kind))) + " of " +
         std::to_string(signature.block_bytes) + " bytes";
}

[[noreturn]] void reject(const Offer::Signature &first, const Offer::Signature &other,
                         size_t rank) {
  const bool alike = first.kind == other.kind && first.block_bytes == other.block_bytes;
  throw Error(gpuccl_mismatch,
              "rank 0 is in " + describe(first) + ", but rank " + std::to_string(rank) +
                  (alike ? " has another datatype or operation" : " in " + describe(other)));
}

/// Nothing if no transport is left for that buffer.
std::optional<Access> access_to(const BufferOffer &buffer, bool owner_serves_alone, bool on_gpu,
                                unsigned transports) {
  const bool on_device = buffer.placement != Placement::host;
  if (owner_serves_alone && on_device == on_gpu) {
    return Access::own;
  }
  if (is_exported(buffer) && (transports & zero_copy) != 0) {
    return Access::mapped;
  }
  if (on_device && (transports & arena) != 0) {
    return Access::arena;
  }
  return (transports & shm) != 0 ? std::optional(Access::window) : std::nullopt;
}

void assign_servers(const Node &node, std::span<const Offer> offers, Route &route) {
  std::array<uint64_t, max_node_ranks> gpus;
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    const uint64_t gpu =
        node.settings.layout.nodes > 0 ? node.members[rank].layout_gpu : offers[rank].gpu;
    gpus[rank] = offers[rank].generation != 0 || !route.on_gpu ? gpu : no_gpu;
  }
  route.servers = choose_servers(node.settings.algorithms[offers[0].signature.kind],
                                 std::span(gpus).first(offers.size()));
}

Route::Way assign_access(const Node &node, std::span<const Offer> offers, Route &route) {
  unsigned transports = 0;
  for (int rank = 0; rank < node.ranks(); ++rank) {
    const bool alone = route.servers.count == 1 && route.servers.includes(rank);
    for (const Side side : {send_side, recv_side}) {
      const auto access =
          access_to(offers[rank].buffers[side], alone, route.on_gpu, node.transports);
      if (!access) {
        return Route::Way::stock;
      }
      route.access[rank][side] = *access;
      transports |= *access == Access::mapped   ? zero_copy
                    : *access == Access::arena  ? arena
                    : *access == Access::window ? shm
                                                : 0;
    }
  }
  const bool relays = (transports & (arena | shm)) == arena &&
                      route.servers.count == node.ranks() &&
                      node.ranks() <= static_cast<int>(max_relay_ranks);
  if (transports == zero_copy &&
      !cost::sharing_out_pays(offers[0].signature.block_bytes *
                              (offers[0].signature.kind == gpuccl_alltoall ? node.ranks() : 1)) &&
      node.settings.algorithms[offers[0].signature.kind] == Algorithm::automatic) {
    route.servers.keep_first();
    route.access[route.servers.ranks[0]] = {Access::own, Access::own};
  }
  route.path.algorithm = route.servers.algorithm;
  route.path.transports = static_cast<uint8_t>(relays            ? unsigned{arena}
                                               : transports != 0 ? transports
                                                                 : unsigned{zero_copy});
  return relays ? Route::Way::relay : Route::Way::pipeline;
}

} // namespace

void choose_route(const Node &node, std::span<const Offer> offers, Route &route) {
  bool declined = false;
  bool attached = true;
  bool unprobed = false;
  route.on_gpu = false;
  route.in_place = false;
  route.within_one_gpu = (node.transports & zero_copy) != 0;
  route.path = {Algorithm::with_vote, Backend::cpu, shm};
  for (size_t rank = 0; rank < offers.size(); ++rank) {
    const Offer &offer = offers[rank];
    if (offer.signature != offers[0].signature) {
      reject(offers[0].signature, offer.signature, rank);
    }
    declined |= offer.declines;
    attached &= offer.attached;
    route.in_place |= offer.in_place;
    route.within_one_gpu &= offer.gpu == offers[0].gpu && is_exported(offer.buffers[recv_side]);
    if (offer.generation != 0) {
      declined |= route.on_gpu && offer.backend != route.path.backend;
      unprobed |= offer.generation != node.members[rank].probed;
      route.on_gpu = true;
      route.path.backend = offer.backend;
    }
  }

  if (attached) {
    route.way = Route::Way::with_vote;
  } else if (declined || (!route.on_gpu && !host_runs_kernels(node, offers[0].signature.kind))) {
    route.way = Route::Way::stock;
  } else if (unprobed && offers.size() > 1) {
    route.way = Route::Way::probe;
  } else {
    assign_servers(node, offers, route);
    route.way = assign_access(node, offers, route);
  }
}

} // namespace gpuccl
