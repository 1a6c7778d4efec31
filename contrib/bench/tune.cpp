#include "contrib/bench/tune.hpp"

#include "contrib/bench/measure.hpp"
#include "plan/algorithms/tuning.hpp"
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/cost_model.hpp"
#include "topo/discovery.hpp"
#include "topo/planner.hpp"

#include <cmath>
#include <cstdio>
#include <map>
#include <set>
#include <sstream>

namespace bench {
namespace {

namespace planner = gpuccl::planner;
namespace topo = gpuccl::topo;
using harness::Controls;

class Tuner {
public:
  explicit Tuner(const Options &options) : options_(options) {
    MPI_Allreduce(MPI_IN_PLACE, &rings_, 1, MPI_INT, MPI_MAX,
                  MPI_COMM_WORLD); // Before any forcing.
    for (const size_t size : options.sizes) {
      if (const size_t extent = options.types.front()->extent(); size >= extent) {
        sizes_.insert(size / extent * extent);
      }
    }
    // A schedule makes gpuccl plan, even for one GPU.
    time(gpuccl_allreduce, {&planner::ring_method}, {large_bytes});
    std::istringstream plan(controls_.last_plan());
    if (std::string word; !(plan >> word >> machine_ >> word >> rings_ >> word >> has_ll128_ >>
                            word >> nodes_ >> word >> map_)) {
      throw std::runtime_error("--tune needs several ranks, with device buffers and  "
                               "an operation that schedules have");
    }
  }

  [[nodiscard]] std::vector<planner::Tuned> quickest(gpuccl_kind kind) const {
    std::map<size_t, planner::Choice> best;
    for (planner::Choice choice : candidates(kind)) {
      for (const auto &[size, microseconds] : time(kind, choice, sizes_)) {
        choice.microseconds = microseconds;
        if (!best.contains(size) || microseconds < best[size].microseconds) {
          best[size] = choice;
        }
      }
    }
    // Each size stands for those that are nearest to it by ratio, up to twice the largest.
    std::vector<planner::Tuned> entries;
    for (auto at = best.begin(); at != best.end(); ++at) {
      const auto next = std::next(at);
      const auto size = static_cast<double>(at->first);
      const double most =
          next == best.end() ? 2 * size : std::sqrt(size * static_cast<double>(next->first));
      const size_t blocks = planner::most_blocks(kind, static_cast<int>(world_.local.size()));
      planner::Tuned entry{map_,
                           kind,
                           static_cast<int>(world_.local.size()),
                           entries.empty() ? at->first / 2 : entries.back().most_bytes + 1,
                           static_cast<size_t>(most),
                           at->second};
      // Across nodes, a range is cut where calls begin to go by the machine and not by the map.
      const size_t first_large = map_ == machine_ ? 0 : gpuccl::cost::least_voting_bytes(blocks);
      if (entry.least_bytes < first_large) {
        entries.push_back(entry);
        entries.back().most_bytes = std::min(entry.most_bytes, first_large - 1);
      }
      if (entry.most_bytes >= first_large) {
        entry.machine = machine_;
        entry.least_bytes = std::max(entry.least_bytes, first_large);
        entries.push_back(entry);
      }
    }
    return entries;
  }

private:
  [[nodiscard]] std::vector<planner::Choice> candidates(gpuccl_kind kind) const {
    // Which collectives a method has shows on any machine.
    const bool across = nodes_ > 1;
    const topo::Plan pair = topo::plan_node(topo::complete_machine({}, {{{}, {}}}).machine, across);
    const auto placement = planner::Placement::regular(across ? 2 : 1, 2);
    std::set<int> counts;
    for (const int base : {1, rings_}) {
      for (int count = base; count <= planner::most_channels; count *= 2) {
        counts.insert(count);
      }
    }
    std::vector<planner::Choice> all(across ? 0 : 1, {&planner::direct_method});
    const int protocols = across ? 1 : has_ll128_ ? 3 : 2;
    for (const planner::Method *method : planner::methods()) {
      const bool suits =
          method->write != nullptr && planner::suits(*method, {pair, placement, kind});
      for (int protocol = 0; suits && protocol < protocols; ++protocol) {
        for (const int count : counts) {
          all.push_back({method, static_cast<gpuccl::Protocol>(protocol), count});
        }
      }
    }
    return all;
  }

  /// By size. It leaves out those at which gpuccl took another way.
  std::map<size_t, double> time(gpuccl_kind kind, const planner::Choice &choice,
                                const std::set<size_t> &sizes) const {
    const std::string name(choice.method->write != nullptr ? choice.method->name : "fused+direct");
    const std::string parameter = std::string(harness::kind_names.at(kind)) + "_algorithm";
    Controls::set(parameter, name);
    Controls::set("protocol", std::string(planner::name_of(choice.protocol)));
    Controls::set("channels", std::to_string(choice.channels));
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    harness::Spec spec = spec_for(options_, kind, options_.types.front());
    std::map<size_t, double> times;
    for (const size_t size : sizes) {
      spec.count = size / spec.element->extent();
      const Measurement found = measure(spec, harness::Ranks(comm), options_, controls_, nullptr);
      if (!found.correct) {
        throw std::runtime_error("a wrong result from " + found.path);
      }
      if (choice.method->write == nullptr || found.path.starts_with(name + " ")) {
        times[size] = found.average;
      }
    }
    MPI_Comm_free(&comm);
    return times;
  }

  /// Across nodes, only such a call makes gpuccl find the machine.
  static constexpr size_t large_bytes = size_t{1} << 20;

  const Options &options_;
  Controls controls_;
  harness::Ranks world_{MPI_COMM_WORLD};
  std::set<size_t> sizes_;
  std::string machine_;
  /// In its place for small calls. Within a node it is the same.
  std::string map_;
  int rings_ = 1;
  int nodes_ = 1;
  bool has_ll128_ = false;
};

} // namespace

void tune(const Options &options) {
  const bool writes = harness::Ranks(MPI_COMM_WORLD).rank == 0;
  if (writes) {
    planner::write_tuning(options.tune, {}); // A bad file shows before the work, not after.
  }
  MPI_Barrier(MPI_COMM_WORLD);
  const Tuner tuner(options);
  for (const gpuccl_kind kind : options.collectives) {
    const std::vector<planner::Tuned> entries = tuner.quickest(kind);
    if (!writes) {
      continue;
    }
    planner::write_tuning(options.tune, entries);
    for (const auto &[machine, same_kind, ranks, least, most, choice] : entries) {
      std::printf("%s %zu to %zu bytes: %s", harness::kind_names.at(kind).data(), least, most,
                  choice.method->name.data());
      if (choice.method->write != nullptr) {
        std::printf(", %s, %d channels", planner::name_of(choice.protocol).data(), choice.channels);
      }
      std::printf(", %.1f us\n", choice.microseconds);
    }
  }
}

} // namespace bench
