#include "plan/algorithms/chooser.hpp"

#include "kernels/portability.hpp"
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/cost_model.hpp"

#include <algorithm>
#include <limits>
#include <set>

namespace gpuccl::planner {
namespace {

/// Whole repeats of the plan's channels load the links evenly, and fewer cost less to start.
std::set<int> channel_counts(const topo::Plan &plan) {
  std::set<int> counts;
  for (const size_t base : {size_t{1}, plan.rings.size(), plan.trees.size()}) {
    for (size_t count = std::max<size_t>(base, 1); count <= most_channels; count *= 2) {
      counts.insert(static_cast<int>(count));
    }
  }
  return counts;
}

/// Packing trees takes milliseconds, and gains nothing where all pairs are joined alike.
bool is_worth_packing(const topo::Plan &plan, const Placement &placement) {
  std::set<double> bandwidths;
  for (const std::vector<topo::Path> &paths : plan.unrelayed_paths) {
    for (const topo::Path &path : paths) {
      bandwidths.insert(path.bandwidth);
    }
  }
  bandwidths.erase(0);
  return placement.nodes() == 1 && placement.most_on_a_gpu() == 1 &&
         (!plan.abilities.full_mesh || bandwidths.size() > 1);
}

/// The nodes that stand for all: the first few have the root and every role in the trees.
std::vector<int> sample_nodes(const Placement &placement) {
  constexpr int first_few = 4;
  std::vector<int> nodes;
  bool has_fullest = false;
  for (int node = 0; node < placement.nodes(); ++node) {
    const bool is_fullest = std::ssize(placement.on_node(node)) == placement.most_on_a_node();
    if (node < first_few || node == placement.seat(0).node || (is_fullest && !has_fullest)) {
      nodes.push_back(node);
      has_fullest = has_fullest || is_fullest;
    }
  }
  return nodes;
}

bool permits(const Allowed &allowed, const Method *method, gpuccl_kind kind) {
  return (allowed.only == nullptr || allowed.only == method) &&
         (!allowed.rank_order || method->keeps_rank_order || !combines(kind));
}

} // namespace

bool Chooser::Option::is(const Allowed &allowed) const {
  const bool hand_fused = lanes == 0;
  return hand_fused || (lanes <= allowed.most_lanes && (in_place_too || !allowed.in_place) &&
                        allowed.protocol.value_or(protocol) == protocol);
}

std::vector<Chooser::Option> Chooser::options_for(const Method &method, const Task &task,
                                                  std::span<const int> nodes) {
  if (!suits(method, task)) {
    return {};
  }
  Load load;
  for (const int node : nodes) {
    Traffic traffic(task.placement, node);
    method.add_traffic(task, traffic);
    load.include(task.plan, traffic);
  }
  Effort effort = method.effort(task);
  if (method.write == nullptr) {
    return {{Protocol::simple, 1, 0, true, price_of_servers(effort, load, task.placement, true),
             price_of_servers(effort, load, task.placement, false)}};
  }
  double least_bytes = 0;
  if (task.placement.nodes() > 1) {
    if (runs_as_exchange(method, task)) {
      effort.lanes = 2 * cost::exchange_lanes;
      effort.steps = divide_up(task.placement.ranks(), cost::exchange_lanes);
      effort.waits = 0;
    }
    const size_t longest = longest_message(effort, task.placement);
    if (longest == 0) {
      return {};
    }
    if (task.channels > 1) {
      // Nor do they halve its slots, as each message takes the proxy microseconds.
      least_bytes = 2 * longest <= cost::most_network_message_bytes
                        ? std::numeric_limits<double>::infinity()
                        : cost::least_network_message_bytes / effort.step_blocks;
    }
  }
  Task in_place = task;
  in_place.in_place = true;
  std::vector<Option> options;
  for (const Protocol protocol : {Protocol::simple, Protocol::ll, Protocol::ll128}) {
    // A host that carries a message waits for all of it, and so has no use for flags in the data.
    if (protocol == Protocol::simple ||
        (task.placement.nodes() == 1 &&
         (protocol == Protocol::ll || task.plan.abilities.whole_lines))) {
      const Price price = price_of_schedule(effort, load, task.placement, protocol);
      options.push_back({protocol, task.channels, effort.lanes,
                         suits(method, in_place) || runs_as_exchange(method, in_place), price,
                         price, least_bytes});
    }
  }
  return options;
}

Chooser::Chooser(const topo::Plan &plan, const Placement &placement, std::span<const Tuned> tuned,
                 int root)
    : minds_root_(is_worth_packing(plan, placement)) {
  const std::vector<int> nodes = sample_nodes(placement);
  const std::set<int> counts = channel_counts(plan);
  for (int kind = 0; kind < gpuccl_kinds; ++kind) {
    if (root != 0 && !has_root(static_cast<gpuccl_kind>(kind))) {
      continue;
    }
    for (const Method *method : methods()) {
      const bool has_one_way =
          method->write == nullptr || (method == &forest_method && !minds_root_);
      std::vector<Option> options;
      for (const int channels : has_one_way ? std::set{1} : counts) {
        const Task task{plan, placement, static_cast<gpuccl_kind>(kind), root, false, channels};
        for (const Option &option : options_for(*method, task, nodes)) {
          if (std::ranges::count(options, option.mapped, &Option::mapped) == 0) {
            options.push_back(option);
          }
        }
      }
      if (!options.empty()) {
        families_.at(kind).push_back({method, std::move(options)});
      }
    }
  }
  for (const Tuned &entry : tuned) {
    const Task task{plan, placement, entry.kind, 0, false, entry.choice.channels};
    for (const Option &option : options_for(*entry.choice.method, task, {})) {
      if (option.lanes == 0 || option.protocol == entry.choice.protocol) {
        overrides_.at(entry.kind).push_back({entry, option});
      }
    }
  }
}

template <class Visit>
void Chooser::weigh(gpuccl_kind kind, size_t block_bytes, const Allowed &allowed,
                    Visit visit) const {
  for (const Family &family : families_.at(kind)) {
    if (!permits(allowed, family.method, kind)) {
      continue;
    }
    // A forest has many more lanes than a ring, and gains nothing if the blocks cannot keep up.
    constexpr int most_turns = 4;
    const bool yields =
        family.method == &forest_method && allowed.only == nullptr && allowed.spinning_blocks > 0;
    for (const Option &option : family.options) {
      if (yields && option.lanes > most_turns * allowed.spinning_blocks) {
        continue;
      }
      if (option.is(allowed) && static_cast<double>(block_bytes) >= option.least_bytes) {
        const Price &price = allowed.mapped ? option.mapped : option.unmapped;
        visit(Choice{family.method, option.protocol, option.channels,
                     price.microseconds(static_cast<double>(block_bytes))});
      }
    }
  }
}

std::optional<Choice> Chooser::choose(gpuccl_kind kind, size_t block_bytes,
                                      const Allowed &allowed) const {
  for (const auto &[entry, option] : overrides_.at(kind)) {
    if (block_bytes >= entry.least_bytes && block_bytes <= entry.most_bytes &&
        permits(allowed, entry.choice.method, kind) && option.is(allowed)) {
      return entry.choice;
    }
  }
  std::optional<Choice> best;
  weigh(kind, block_bytes, allowed, [&](const Choice &choice) {
    if (!best || choice.microseconds < best->microseconds) {
      best = choice;
    }
  });
  return best;
}

std::vector<Choice> Chooser::candidates(gpuccl_kind kind, size_t block_bytes,
                                        const Allowed &allowed) const {
  std::vector<Choice> choices;
  weigh(kind, block_bytes, allowed, [&](const Choice &choice) { choices.push_back(choice); });
  std::ranges::stable_sort(choices, {}, &Choice::microseconds);
  return choices;
}

} // namespace gpuccl::planner
