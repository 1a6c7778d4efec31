#include "engine/across/itinerary.hpp"

#include "algorithms/patterns.hpp"
#include "engine/across/packed_run.hpp"
#include "schedule/cost_model.hpp"

namespace gpuccl {
namespace {

/// Allgatherv and Reduce_scatter, whose counts every rank knows.
void pad(Itinerary &itinerary, const Description &description) {
  const bool gathers = itinerary.kind == gpuccl_allgatherv;
  const OwnBuffer &buffer = description.buffers[gathers ? recv_side : send_side];
  const size_t longest = std::ranges::max(buffer.table, {}, &BlockEntry::bytes).bytes;
  if (longest > 0 && cost::padding_pays(buffer.bytes, longest * buffer.blocks, !gathers)) {
    itinerary.kind = gathers ? gpuccl_allgather : gpuccl_reduce_scatter_block;
    itinerary.signature.block_bytes = longest;
  }
}

} // namespace

std::optional<Scheduled> Itinerary::schedule(const Communicator &communicator,
                                             bool in_place) const {
  const Cluster &cluster = *communicator.cluster();
  const Node &node = communicator.node;
  const Planning::Request request{kind, signature.reduction(), signature.block_bytes, root,
                                  in_place};
  Settings settings = node.settings;
  settings.protocol.reset();
  settings.reproducible = false; // Only exact reductions come here with that.
  Algorithm &forced = settings.algorithms[kind];
  forced = node.settings.algorithms[signature.kind];
  std::optional<Scheduled> found = cluster.planning->choose(request, settings);
  if (!found && forced >= Algorithm::first_method) {
    node.warn_of_unused(static_cast<gpuccl_kind>(signature.kind), cluster.rank);
    forced = Algorithm::automatic;
    found = cluster.planning->choose(request, settings);
  }
  const Carriage carriage = network_carriage(facts_of(request.reduction).element_bytes);
  return found && ScheduleLayout::fits(found->program->shape, carriage) ? found : std::nullopt;
}

std::optional<Itinerary> Itinerary::of(const Communicator &communicator,
                                       const Collective &collective,
                                       const Description &description) {
  const gpuccl_kind given = collective.call.kind;
  Itinerary itinerary{description.signature, given, collective.call.root};
  if (given == gpuccl_allgatherv || given == gpuccl_reduce_scatter) {
    pad(itinerary, description);
  }
  if (planner::has_schedules(itinerary.kind)) {
    const size_t blocks =
        planner::has_block_for_each_rank(itinerary.kind) ? communicator.mpi.size : 1;
    itinerary.large = cost::vote_pays(itinerary.kind, itinerary.signature.block_bytes, blocks);
    // A schedule rounds narrow floats at each hop, which the manual allows only for large calls.
    const bool rounds_too_often =
        !itinerary.large && collective.facts.element_bytes < sizeof(float);
    if ((communicator.node.settings.reproducible && collective.depends_on_order()) ||
        (!collective.facts.pairwise &&
         (rounds_too_often || !ScheduleLaunch::supports(description.reduction)))) {
      communicator.node.warn_of_unused(given, communicator.mpi.rank);
      return {};
    }
    itinerary.on_host = itinerary.schedule(communicator, PackedRun::works_in_place(collective));
  }
  if (!itinerary.on_host && (reduces(given) || given == gpuccl_bcast)) {
    return {};
  }
  itinerary.scheduled = itinerary.on_host.has_value();
  itinerary.large &= itinerary.scheduled;
  if (itinerary.on_host && itinerary.on_host->algorithm == algorithm_of(planner::pairwise_method)) {
    itinerary.on_host.reset();
  }
  return itinerary;
}

} // namespace gpuccl
