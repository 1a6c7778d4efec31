#include "contrib/info/report.hpp"

#include "contrib/info/back_ends.hpp"
#include "contrib/info/slowdowns.hpp"
#include "kernels/executor/execution.hpp"
#include "plan/algorithms/chooser.hpp"
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/cost_model.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <numeric>

namespace info {
namespace {

constexpr size_t least_bytes = 8;
constexpr size_t most_bytes = size_t{1} << 30;

/// The bytes that each rank must send or receive, over those of a block.
double bus_factor(gpuccl_kind kind, int ranks) {
  if (kind == gpuccl_allreduce) {
    return 2.0 * (ranks - 1) / ranks;
  }
  return planner::has_block_for_each_rank(kind) ? ranks - 1 : 1;
}

/// As a job chooses: a small call across nodes goes by their map alone. Its time is on these links.
std::optional<planner::Choice> choose(const planner::Chooser &chooser,
                                      const std::optional<planner::Chooser> &by_map,
                                      gpuccl_kind kind, size_t bytes, size_t blocks) {
  planner::Allowed allowed{.most_lanes = gpuccl::max_lanes};
  if (!by_map || gpuccl::cost::vote_pays(bytes, blocks)) {
    return chooser.choose(kind, bytes, allowed);
  }
  std::optional<planner::Choice> choice = by_map->choose(kind, bytes, allowed);
  for (const planner::Choice &priced : chooser.candidates(kind, bytes, allowed)) {
    if (choice && priced.method == choice->method && priced.channels == choice->channels) {
      choice = priced;
    }
  }
  return choice;
}

void predict(const planner::Chooser &chooser, const planner::Placement &placement, Report &report) {
  const int ranks = placement.ranks();
  std::optional<planner::Chooser> by_map;
  if (placement.nodes() > 1) {
    by_map.emplace(topo::plan_by_map(placement.gpus()), placement);
  }
  // Where there is a block for each rank, sizes end before the buffer outgrows a GPU.
  constexpr size_t most_buffer_bytes = size_t{64} << 30;
  for (int index = 0; index < gpuccl_kinds; ++index) {
    const auto kind = static_cast<gpuccl_kind>(index);
    const size_t blocks = planner::most_blocks(kind, ranks);
    for (size_t bytes = least_bytes; bytes <= most_bytes && bytes * blocks <= most_buffer_bytes;
         bytes *= 8) {
      if (const auto choice = planner::has_schedules(kind)
                                  ? choose(chooser, by_map, kind, bytes, blocks)
                                  : std::nullopt) {
        const double moved = static_cast<double>(bytes) * bus_factor(kind, ranks);
        report.predictions.push_back(
            {kind, bytes, *choice, moved / choice->microseconds / 1000,
             planner::runs_as_exchange(*choice->method, {report.plan, placement, kind})});
      }
    }
  }
}

std::optional<RankPart> part_of(int rank, const topo::Plan &plan,
                                const planner::Placement &placement,
                                const planner::Chooser &chooser) {
  const int node = placement.seat(rank).node;
  for (const planner::Choice &choice :
       chooser.candidates(gpuccl_allreduce, most_bytes, {.most_lanes = gpuccl::max_lanes})) {
    const planner::Task task{plan, placement, gpuccl_allreduce, 0, false, choice.channels};
    if (const auto schedule = planner::generate(*choice.method, task, rank)) {
      RankPart part{rank,
                    node,
                    {topo::double_tree(node, placement.nodes(), 0),
                     topo::double_tree(node, placement.nodes(), 1)},
                    choice,
                    schedule->lanes.size()};
      for (const gpuccl::Lane &lane : schedule->lanes) {
        part.steps += lane.steps.size();
      }
      return part;
    }
  }
  return std::nullopt;
}

void add_plan(const Options &options, Report &report) {
  const int rank = options.rank;
  report.plan = topo::plan_node(report.machine, report.gpus, report.nodes > 1);
  const auto placement = planner::Placement::regular(report.nodes, report.plan.gpus);
  if (rank < 0 || rank >= placement.ranks()) {
    throw std::invalid_argument("--rank must be from 0 to " +
                                std::to_string(placement.ranks() - 1));
  }

  if (!options.predict && !options.json) {
    return;
  }
  const planner::Chooser chooser(report.plan, placement);
  predict(chooser, placement, report);
  if (placement.ranks() > 1) {
    report.part = part_of(rank, report.plan, placement, chooser);
  }
}

} // namespace

std::vector<int> Report::order_of(const topo::Channel &channel) const {
  std::vector<int> order;
  order.reserve(channel.gpus.size());
  for (const int gpu : channel.gpus) {
    order.push_back(gpus[gpu]);
  }
  return order;
}

const std::string &Report::bus_id_of(int gpu) const {
  return machine.devices[machine.gpus[gpu].device].id;
}

const std::string &Report::cpu_above(int device) const {
  const topo::Device &here = machine.devices[device];
  return here.parent == topo::none ? here.id : cpu_above(here.parent);
}

Report make_report(const Options &options, const std::optional<Job> &job) {
  Report report;
  const bool local = options.topology.empty();
  BackEnds found;
  if (local) {
    found = find_back_ends();
    report.back_ends = found.list;
    topo::LocalMachine here = job ? topo::discover_machine(job->facts, job->topology)
                                  : topo::discover_machine(found.facts);
    report.ranks = job ? job->ranks : report.ranks;
    report.machine = std::move(here.machine);
    report.gpus = std::move(here.gpus);
  } else {
    report.machine = topo::read_machine(options.topology);
  }
  report.nodes = job && options.nodes == 1 ? job->nodes : options.nodes;
  report.gpus = options.gpus.empty() ? report.gpus : options.gpus;
  if (report.gpus.empty()) {
    report.gpus.resize(report.machine.gpus.size());
    std::iota(report.gpus.begin(), report.gpus.end(), 0);
  }
  if (!report.gpus.empty()) {
    add_plan(options, report);
  } else if (!local) {
    report.machine.note("The file names no GPU, so there is nothing to plan. On its own machine, "
                        "hwloc fills in what a skeleton leaves out.");
  }
  if (local) {
    report.slowdowns = find_slowdowns(report, found, "/");
  }
  return report;
}

double total_bandwidth(const std::vector<topo::Channel> &channels) {
  return channels.empty() ? 0 : channels.front().bandwidth * static_cast<double>(channels.size());
}

} // namespace info
