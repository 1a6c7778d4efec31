#include "plan/network_plan.hpp"

#include "exec/packed_run.hpp"
#include "plan/algorithms/patterns.hpp"
#include "plan/schedule/cost_model.hpp"

namespace gpuccl {
namespace {

/// Allgatherv and Reduce_scatter, whose counts every rank knows.
void pad(NetworkPlan &plan, const Description &description) {
  const bool gathers = plan.kind == gpuccl_allgatherv;
  const OwnBuffer &buffer = description.buffers[gathers ? recv_side : send_side];
  const size_t longest = std::ranges::max(buffer.table, {}, &BlockEntry::bytes).bytes;
  if (longest > 0 && cost::padding_pays(buffer.bytes, longest, buffer.blocks)) {
    plan.kind = gathers ? gpuccl_allgather : gpuccl_reduce_scatter_block;
    plan.signature.block_bytes = longest;
  }
}

} // namespace

std::optional<Scheduled> NetworkPlan::on_device(const Communicator &communicator,
                                                bool in_place) const {
  if (stock || !planner::has_schedules(kind)) {
    return {};
  }
  const Cluster &cluster = *communicator.cluster();
  return schedule(communicator, large ? *cluster.gpu_planning : *cluster.planning,
                  network_slots(cluster.room), in_place, 0);
}

/// `channels` is zero, or is taken unless the user has said how many.
std::optional<Scheduled> NetworkPlan::schedule(const Communicator &communicator, Planner &planning,
                                               const SlotOptions &slot_options, bool in_place,
                                               int channels) const {
  const Node &node = communicator.node;
  const Planner::Request request{kind, signature.reduction(), signature.block_bytes, root,
                                 in_place};
  Settings settings = node.settings;
  settings.protocol.reset();
  settings.channels = settings.channels > 0 ? settings.channels : channels;
  settings.reproducible = false; // Only exact reductions come here with that.
  Algorithm &forced = settings.algorithms[kind];
  forced = node.settings.algorithms[signature.kind];
  std::optional<Scheduled> found = planning.choose(request, settings);
  if (!found && forced >= Algorithm::first_method) {
    node.warn_of_unused(static_cast<gpuccl_kind>(signature.kind), planning.rank);
    forced = Algorithm::automatic;
    found = planning.choose(request, settings);
  }

  return found && ScheduleLayout::fits(found->program->shape, slot_options) ? found : std::nullopt;
}

NetworkPlan NetworkPlan::of(const Communicator &communicator, const Collective &collective,
                            const Description &description) {
  const gpuccl_kind given = collective.call.kind;
  NetworkPlan plan{description.signature, given, collective.call.root};
  if (given == gpuccl_allgatherv || given == gpuccl_reduce_scatter) {
    pad(plan, description);
  }
  if (planner::has_schedules(plan.kind)) {
    const size_t blocks = planner::most_blocks(plan.kind, communicator.mpi.size);
    plan.large = cost::vote_pays(plan.signature.block_bytes, blocks);
    const bool needs_order =
        (communicator.node.settings.reproducible && collective.depends_on_order()) ||
        (!collective.facts.pairwise && !ScheduleLaunch::supports(description.reduction));
    if (needs_order) {
      communicator.node.warn_of_unused(given, communicator.mpi.rank);
    } else {
      // One thread runs all the host's lanes, so two are enough to overlap its work with a link's.
      plan.on_host = plan.schedule(communicator, *communicator.cluster()->planning,
                                   proxied_slots(collective.facts.element_bytes),
                                   PackedRun::works_in_place(collective), plan.large ? 2 : 0);
    }
  }
  plan.stock = !plan.on_host && (reduces(given) || given == gpuccl_bcast);
  plan.large &= !plan.stock;
  // An exchange needs no copy of a whole buffer.
  if (plan.large && plan.on_host &&
      plan.on_host->algorithm == algorithm_of(planner::pairwise_method)) {
    plan.on_host.reset();
  }
  return plan;
}

} // namespace gpuccl
