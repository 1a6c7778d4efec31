#include "plan/planner.hpp"

#include "plan/schedule/cost_model.hpp"
#include "topo/machine.hpp"

#include <algorithm>

namespace gpuccl {
namespace {

constexpr size_t most_programs = 128;

std::vector<int> mates_of(const planner::Placement &placement, int rank) {
  const std::span<const int> by_gpu = placement.on_node(placement.seat(rank).node);
  std::vector<int> mates(by_gpu.begin(), by_gpu.end());
  std::ranges::sort(mates);
  return mates;
}

int channels_of(const msccl::Program &program) {
  int channels = 1;
  for (const Schedule &part : program.parts) {
    for (const Lane &lane : part.lanes) {
      channels = std::max(channels, lane.channel + 1);
    }
  }
  return channels;
}

} // namespace

planner::Placement Arrangement::placement() const {
  std::map<int, std::vector<uint64_t>> on_node;
  std::vector<planner::Seat> seats;
  for (size_t rank = 0; rank < std::max(nodes.size(), gpus.size()); ++rank) {
    const int node = nodes.empty() ? 0 : nodes[rank];
    const uint64_t gpu = gpus.empty() ? rank : gpus[rank];
    std::vector<uint64_t> &distinct = on_node[node];
    const auto index = static_cast<int>(std::ranges::find(distinct, gpu) - distinct.begin());
    if (index == std::ssize(distinct)) {
      distinct.push_back(gpu);
    }
    // Beyond the most that a plan can have, the last ranks share one, which keeps their order.
    seats.push_back({node, std::min(index, topo::most_gpus - 1)});
  }
  return planner::Placement(std::move(seats));
}

Planner::Planner(topo::Plan plan, Arrangement arrangement, int rank, std::string_view gpu_model,
                 const msccl::Scheduler *scheduler, std::span<const planner::Tuned> tuned)
    : plan(std::move(plan)), arrangement(std::move(arrangement)), rank(rank),
      mates(mates_of(placement, rank)), gpu_model(gpu_model),
      machine(planner::machine_fingerprint(this->plan, placement, gpu_model)),
      chooser_(this->plan, placement, tuned, machine),
      shortlist_(scheduler != nullptr ? scheduler->shortlist(this->plan, placement)
                                      : msccl::Shortlist()) {}

std::optional<std::span<const int>> Planner::linkable() const {
  return placement.nodes() > 1 ? std::optional(std::span(mates)) : std::nullopt;
}

const ScheduleProgram &Planner::vote_program() {
  const std::lock_guard lock(mutex_);
  if (!vote_program_) {
    const planner::Task task{plan, placement, gpuccl_allreduce, 0, true};
    vote_program_.emplace(planner::generate(planner::doubling_method, task, rank).value(),
                          linkable());
  }
  return *vote_program_;
}

template <class PartOf>
std::shared_ptr<const Scheduled::Program> Planner::program(const Key &key, PartOf part_of) {
  const std::lock_guard lock(mutex_);
  if (const auto known = programs_.find(key); known != programs_.end()) {
    return known->second;
  }
  auto made = std::make_shared<Scheduled::Program>(part_of(rank), linkable());
  const std::vector<uint64_t> &unreached = arrangement.unreached;
  const bool meshed = unreached.empty() || std::ranges::max(unreached) == 0;
  for (int from = 0; !meshed && from < placement.ranks(); ++from) {
    const Schedule &part = part_of(from);
    for (const Lane &lane : part.lanes) {
      // Credits go the other way.
      if (const int to = lane.to.rank; to != LaneAddress::no_rank) {
        made->reaches_peers &= ((unreached[from] >> to | unreached[to] >> from) & 1) == 0;
      }
    }
  }
  if (programs_.size() == most_programs) {
    programs_.clear();
  }
  return programs_[key] = made;
}

std::optional<planner::Choice> Planner::ask_model(const Request &request,
                                                  const Settings &settings) const {
  planner::Allowed allowed{.only = method_of(settings.algorithms[request.kind]),
                           .protocol = request.reduction.op == GPUCCL_OPERATOR_AVERAGE
                                           ? Protocol::simple
                                           : settings.protocol,
                           .rank_order = settings.reproducible,
                           .most_lanes = max_lanes,
                           .in_place = request.in_place,
                           .mapped = request.mapped};
  const auto choice = chooser_.choose(request.kind, request.block_bytes, allowed);
  if (!choice || allowed.only != nullptr || facts_of(request.reduction).pairwise ||
      placement.nodes() > 1) {
    return choice;
  }
  // The rounding depends on the machine, and not on which buffers are mapped.
  planner::Allowed at_best = allowed;
  at_best.mapped = true;
  const auto quickest = chooser_.choose(request.kind, request.block_bytes, at_best);
  at_best.rank_order = allowed.rank_order = true;
  const auto exact = chooser_.choose(request.kind, request.block_bytes, at_best);
  return exact && quickest && cost::rounding_once_pays(exact->microseconds, quickest->microseconds)
             ? chooser_.choose(request.kind, request.block_bytes, allowed)
             : choice;
}

std::optional<Scheduled> Planner::choose(const Request &request, const Settings &settings) {
  const bool forced = settings.algorithms[request.kind] != Algorithm::automatic;
  const bool keeps_order = settings.reproducible && planner::combines(request.kind);
  const bool averages = request.reduction.op == GPUCCL_OPERATOR_AVERAGE;
  // A scan's partial results are results too.
  if (averages && planner::is_prefix(request.kind)) {
    return {};
  }
  const msccl::Program *loaded = forced || keeps_order || averages
                                     ? nullptr
                                     : shortlist_.pick({request.kind, request.block_bytes,
                                                        request.root, request.in_place, false});
  if (loaded != nullptr) {
    const auto part_of = [&](int owner) -> const Schedule & { return loaded->parts[owner]; };
    return Scheduled{.program = program({loaded, request.kind, 0, false, 0}, part_of),
                     .protocol = loaded->protocol,
                     .channels = channels_of(*loaded),
                     .same_bits = loaded->proof.same_bits};
  }

  const auto choice = ask_model(request, settings);
  if (!choice || choice->method->write == nullptr) {
    return {};
  }
  const planner::Method &method = *choice->method;
  planner::Task task{plan, placement, request.kind, request.root, request.in_place};
  const int channels = task.channels = settings.channels > 0 ? settings.channels : choice->channels;
  const bool is_asked_for =
      (forced || choice->measured) && method.effort(task).lanes <= static_cast<int>(max_lanes);
  if (!planner::suits(method, task) || (planner::runs_as_exchange(method, task) && !is_asked_for)) {
    return {};
  }
  const auto part_of = [&](int owner) { return planner::generate(method, task, owner).value(); };
  return Scheduled{.program =
                       program({&method, task.kind, task.root, task.in_place, channels}, part_of),
                   .algorithm = algorithm_of(method),
                   .protocol = choice->protocol,
                   .channels = channels,
                   .predicted = !forced && !choice->measured};
}

} // namespace gpuccl
