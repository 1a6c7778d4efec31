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

/// The plan itself stays as the machine is, since that names it in tuning files.
topo::Plan as_used(topo::Plan plan, const Arrangement &arrangement) {
  const planner::Placement placement = arrangement.placement();
  // Ranks that share a GPU are still better served by one of them, through host windows.
  const bool served = placement.most_on_a_gpu() > 1;
  for (int from = 0; !served && from < std::ssize(arrangement.distant); ++from) {
    for (int to = 0; to < placement.ranks(); ++to) {
      plan.unrelayed_paths[placement.seat(from).gpu][placement.seat(to).gpu].peer_writes &=
          (arrangement.distant[from] >> to & 1) == 0;
    }
  }
  return plan;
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
      tuned_(planner::entries_for(tuned, this->plan, placement, gpu_model)),
      chooser_(as_used(this->plan, this->arrangement), placement, tuned_),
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

template <class MakePart>
std::shared_ptr<const ScheduleProgram> Planner::program(const Key &key, MakePart make_part) {
  const std::lock_guard lock(mutex_);
  if (const auto known = programs_.find(key); known != programs_.end()) {
    return known->second;
  }
  auto made = std::make_shared<ScheduleProgram>(make_part(), linkable());
  if (programs_.size() == most_programs) {
    programs_.clear();
  }
  return programs_[key] = made;
}

const planner::Chooser &Planner::chooser_for(const Request &request) {
  if (!chooser_.minds_root() || !planner::has_root(request.kind) || request.root == 0) {
    return chooser_;
  }
  const std::lock_guard lock(mutex_);
  if (!choosers_by_root_.contains(request.root)) {
    choosers_by_root_.try_emplace(request.root, as_used(plan, arrangement), placement, tuned_,
                                  request.root);
  }
  return choosers_by_root_.at(request.root);
}

std::optional<planner::Choice> Planner::ask_model(const Request &request,
                                                  const Settings &settings) {
  const planner::Chooser &chooser = chooser_for(request);
  // The all-pairs kernel takes a third longer over these than a ring does.
  const bool goes_by_slots =
      request.spinning_blocks > 0 && cost::spares_root(request.kind, placement.ranks());
  planner::Allowed allowed{.only = method_of(settings.algorithms[request.kind]),
                           .protocol = request.reduction.op == GPUCCL_OPERATOR_AVERAGE
                                           ? Protocol::simple
                                           : settings.protocol,
                           .rank_order = settings.reproducible,
                           .most_lanes = max_lanes,
                           .in_place = request.in_place,
                           .mapped = request.mapped && !goes_by_slots,
                           .spinning_blocks = request.spinning_blocks};
  const auto choice = chooser.choose(request.kind, request.block_bytes, allowed);
  if (!choice || allowed.only != nullptr || facts_of(request.reduction).pairwise ||
      placement.nodes() > 1) {
    return choice;
  }
  // The rounding depends on the machine, and not on which buffers are mapped.
  planner::Allowed at_best = allowed;
  at_best.mapped = true;
  const auto quickest = chooser.choose(request.kind, request.block_bytes, at_best);
  at_best.rank_order = allowed.rank_order = true;
  const auto exact = chooser.choose(request.kind, request.block_bytes, at_best);
  return exact && quickest && cost::rounding_once_pays(exact->microseconds, quickest->microseconds)
             ? chooser.choose(request.kind, request.block_bytes, allowed)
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
    const auto part = [&]() -> const Schedule & { return loaded->parts[rank]; };
    return Scheduled{.program = program({loaded, request.kind, 0, false, 0}, part),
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
  const auto part = [&] { return planner::generate(method, task, rank).value(); };
  return Scheduled{.program =
                       program({&method, task.kind, task.root, task.in_place, channels}, part),
                   .algorithm = algorithm_of(method),
                   .protocol = choice->protocol,
                   .channels = channels,
                   .predicted = !forced && !choice->measured};
}

} // namespace gpuccl
