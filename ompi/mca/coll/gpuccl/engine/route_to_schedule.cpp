// The part of a route's choice that may put a schedule in the place of the hand-fused kernels.
#include "engine/route.hpp"
#include "engine/schedule_run.hpp"

#include <algorithm>

namespace gpuccl {

bool Route::may_schedule(const Node &node) const {
  const Signature &signature = offer(0).signature;
  const auto kind = static_cast<gpuccl_kind>(signature.kind);
  // On a mesh, the arena is lost only for want of the memory that the executor needs too.
  const bool by_model = servers.linked && (!node.meshed || (node.transports & arena) != 0) &&
                        planner::has_schedules(kind) &&
                        node.settings.algorithms[kind] == Algorithm::automatic;
  const auto plain_on_device = [](const PostedOffer &posted) {
    return posted.offer.generation != 0 &&
           std::ranges::none_of(posted.offer.buffers, [](const BufferOffer &buffer) {
             return buffer.tabled || buffer.placement == Placement::host;
           });
  };
  return (node.transports & executor) != 0 && (by_model || node.wants_schedules(kind)) &&
         std::ranges::all_of(offers, plain_on_device) &&
         ScheduleRun::supports(signature.reduction());
}

/// Nothing if the ranks differ, which MPI forbids but Open MPI lets pass.
std::optional<bool> Route::schedule_in_place() const {
  const auto kind = static_cast<gpuccl_kind>(offer(0).signature.kind);
  const Offer &root = offer(static_cast<int>(offer(0).signature.root));
  if (planner::has_root(kind)) {
    return root.in_place || root.blocks[recv_side] == 0;
  }
  const auto alike = [&](const PostedOffer &posted) {
    return posted.offer.in_place == root.in_place;
  };
  return std::ranges::all_of(offers, alike) ? std::optional(root.in_place) : std::nullopt;
}

void Route::weigh_schedules(const Node &node) {
  if (node.planning == nullptr) {
    way = Way::survey;
    return;
  }
  const Signature &signature = offer(0).signature;
  const auto kind = static_cast<gpuccl_kind>(signature.kind);
  const auto in_place = schedule_in_place();
  const auto found =
      in_place ? node.planning->choose({kind, signature.reduction(), signature.block_bytes,
                                        static_cast<int>(signature.root), *in_place,
                                        node.meshed && all_mappable(), node.meshed},
                                       node.settings)
               : std::nullopt;
  const bool in_arenas = found && found->program->reaches_peers && (node.transports & arena) != 0;
  if (!found || (!in_arenas && (node.transports & shm) == 0)) {
    node.warn_of_unused(kind, node.rank);
    return;
  }
  if (!found->same_bits && facts_of(signature.reduction()).rounds && node.rank == 0) {
    node.process.warn("The ranks' results may differ in their last bits",
                      "an MSCCL schedule groups its operands in another way on each");
  }
  way = Way::schedule;
  scheduled = *found;
  carriage = {found->protocol, in_arenas ? Medium::arena : Medium::window,
              node.settings.copy_engine};
  scheduled_path = {found->algorithm, path.backend,
                    static_cast<uint16_t>((in_arenas ? arena : shm) |
                                          (carriage.by_copy_engine ? copy_engine : 0)),
                    protocol_for(carriage, path.backend),
                    static_cast<uint8_t>(std::min(found->channels, UINT8_MAX))};
}

} // namespace gpuccl
