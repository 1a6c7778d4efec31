// The part of a plan's choice that may put the connections in the place of the pipeline.
#include "plan/node_plan.hpp"

#include "plan/schedule/cost_model.hpp"

namespace gpuccl {

bool NodePlan::may_schedule(const Node &node) const {
  const auto kind = static_cast<gpuccl_kind>(offer(0).signature.kind);
  const bool by_model = servers.linked && planner::has_schedules(kind) &&
                        node.settings.algorithms[kind] == Algorithm::automatic;
  const auto plain_on_device = [](const PostedDescriptor &posted) {
    return posted.offer.generation != 0 &&
           std::ranges::none_of(posted.offer.buffers, [](const BufferDescriptor &buffer) {
             return buffer.tabled || buffer.residence == Residence::host;
           });
  };
  return (node.transports & executor) != 0 && (by_model || node.wants_schedules(kind)) &&
         std::ranges::all_of(offers, plain_on_device);
}

/// Nothing if the ranks differ, which MPI forbids but Open MPI lets pass.
std::optional<bool> NodePlan::schedule_in_place() const {
  const auto kind = static_cast<gpuccl_kind>(offer(0).signature.kind);
  const CallDescriptor &root = offer(static_cast<int>(offer(0).signature.root));
  if (planner::has_root(kind)) {
    return root.in_place || root.blocks[recv_side] == 0;
  }
  const auto alike = [&](const PostedDescriptor &posted) {
    return posted.offer.in_place == root.in_place;
  };
  return std::ranges::all_of(offers, alike) ? std::optional(root.in_place) : std::nullopt;
}

int NodePlan::all_pairs_rounds() const {
  int rounds = 1;
  for (const Transfer &transfer : transfers) {
    rounds = std::max(rounds, transfer.repeat + 1);
  }
  return rounds;
}

bool NodePlan::suits_all_pairs() const {
  const Signature &signature = offer(0).signature;
  const auto kind = static_cast<gpuccl_kind>(signature.kind);
  bool suits = (path.transports & (arena | shm)) == arena &&
               static_cast<size_t>(servers.count) == offers.size() &&
               all_pairs_rounds() <= cost::most_all_pairs_rounds &&
               !facts_of(signature.reduction()).has_holes;
  for (size_t rank = 0; suits && rank < offers.size(); ++rank) {
    // In place, the result would overwrite uneven blocks that other lanes have yet to read.
    suits =
        !in_pieces(shapes[rank]) && !(kind == gpuccl_reduce_scatter && offers[rank].offer.in_place);
  }
  return suits;
}

void NodePlan::weigh_connections(const Node &node) {
  const bool schedules = may_schedule(node);
  if (!schedules && !suits_all_pairs()) {
    return;
  }
  if (node.connections == nullptr) {
    way = Way::connect;
    return;
  }
  const std::optional<bool> in_place = schedules ? schedule_in_place() : std::nullopt;
  const auto buffers = all_mappable() ? Node::Buffers::mappable : Node::Buffers::ordinary;
  if (auto found = in_place
                       ? node.schedule(*node.connections, offer(0).signature, *in_place, buffers)
                       : std::nullopt) {
    way = Way::schedule;
    schedule = std::move(*found);
  } else if (suits_all_pairs() && node.connections->transport() == arena &&
             cost::all_pairs_pays(longest_bytes, node.connections->team())) {
    way = Way::all_pairs;
  }
}

} // namespace gpuccl
