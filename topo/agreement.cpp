#include "topo/agreement.hpp"

#include <algorithm>
#include <tuple>

namespace gpuccl::topo {
namespace {

/// A node of one GPU has no bandwidth between GPUs, which must not count as the lowest.
float lower(float one, float other) {
  return one > 0 && other > 0 ? std::min(one, other) : std::max(one, other);
}

template <size_t Room>
void worsen(Summary::Channels<Room> &worst, const Summary::Channels<Room> &other) {
  worst.bandwidth = lower(worst.bandwidth, other.bandwidth);
  worst.kind = std::max(worst.kind, other.kind);
  worst.type = other.kind != PathClass::self ? std::max(worst.type, other.type) : worst.type;
}

void worsen(Summary::Paths &worst, const Summary::Paths &other) {
  worst.bandwidth = lower(worst.bandwidth, other.bandwidth);
  worst.latency_us = std::max(worst.latency_us, other.latency_us);
}

Summary worst_of(std::span<const Summary> all) {
  Summary worst = std::ranges::min(all, {}, [](const Summary &summary) {
    return std::tuple(-summary.gpus, summary.rings.bandwidth, summary.digest);
  });
  for (const Summary &other : all) {
    worsen(worst.rings, other.rings);
    worsen(worst.trees, other.trees);
    worsen(worst.between_gpus, other.between_gpus);
    worsen(worst.to_own_nics, other.to_own_nics);
    worst.nics = std::min(worst.nics, other.nics);
    worst.pattern = std::max(worst.pattern, other.pattern);
    worst.gpu_path = std::max(worst.gpu_path, other.gpu_path);
    worst.nic_path = std::max(worst.nic_path, other.nic_path);
    worst.abilities.whole_lines &= other.abilities.whole_lines;
    worst.abilities.peer_writes &= other.abilities.peer_writes;
    worst.abilities.full_mesh &= other.abilities.full_mesh;
  }
  return worst;
}

/// Summaries hold no wiring. So each GPU gets one link out and one in, which carry all its rings.
class StandIn {
public:
  explicit StandIn(const Summary &worst) : worst_(worst) {
    plan_.gpus = worst.gpus;
    plan_.nics = worst.nics;
    plan_.abilities = worst.abilities;
    plan_.ring_bound = worst.rings.bandwidth;
    add_gpu_paths();
    add_nic_paths();
    plan_.rings = channels(worst.rings, port_capacity());
    // A GPU within a chain sends both ways.
    plan_.trees = channels(worst.trees, port_capacity() / 2);
  }

  Plan plan() && { return std::move(plan_); }

private:
  [[nodiscard]] double port_capacity() const {
    return std::max(worst_.rings.bandwidth, worst_.between_gpus.bandwidth);
  }

  /// Returns the first of `count`.
  int add_links(int count, LinkType type, double capacity) {
    plan_.links.insert(plan_.links.end(), count, {type, capacity});
    return static_cast<int>(plan_.links.size()) - count;
  }

  void add_gpu_paths() {
    const auto [bandwidth, latency_us] = worst_.between_gpus;
    const int gpus = plan_.gpus;
    const int ports = add_links(2 * gpus, worst_.rings.type, port_capacity());
    plan_.paths.assign(gpus, std::vector<Path>(gpus));
    for (int from = 0; from < gpus; ++from) {
      for (int to = 0; to < gpus; ++to) {
        if (from != to) {
          plan_.paths[from][to] = {worst_.gpu_path,
                                   bandwidth,
                                   latency_us,
                                   {ports + from, ports + gpus + to},
                                   none,
                                   worst_.abilities.peer_writes};
        }
      }
    }
    plan_.unrelayed_paths = plan_.paths;
  }

  void add_nic_paths() {
    const auto [bandwidth, latency_us] = worst_.to_own_nics;
    const int ports = add_links(2 * plan_.nics, LinkType::network, bandwidth);
    std::vector<Path> out;
    std::vector<Path> in;
    for (int nic = 0; nic < plan_.nics; ++nic) {
      out.push_back({worst_.nic_path, bandwidth, latency_us, {ports + nic}});
      in.push_back({worst_.nic_path, bandwidth, latency_us, {ports + plan_.nics + nic}});
    }
    plan_.to_nic.assign(plan_.gpus, out);
    plan_.from_nic.assign(plan_.gpus, in);
    plan_.nics_of_gpu.resize(plan_.gpus);
    for (int turn = 0; turn < std::max(plan_.gpus, plan_.nics); ++turn) {
      plan_.nics_of_gpu[turn % plan_.gpus].push_back(turn % plan_.nics);
    }
  }

  template <size_t Room>
  [[nodiscard]] std::vector<Channel> channels(const Summary::Channels<Room> &summary,
                                              double most_in_all) const {
    const bool networked = worst_.pattern != Pattern::one_node;
    const int most_on_a_nic = (summary.listed + plan_.nics - 1) / plan_.nics;
    // The orders that did not fit take their share of the bandwidth with them.
    double bandwidth = std::min<double>(summary.bandwidth, most_in_all) / summary.count;
    if (networked) {
      bandwidth = std::min(bandwidth, double{worst_.to_own_nics.bandwidth} / most_on_a_nic);
    }
    std::vector<Channel> result;
    for (int index = 0; index < summary.listed; ++index) {
      const auto order = summary.orders.begin() + index * plan_.gpus;
      const int nic = networked ? index % plan_.nics : none;
      result.push_back({{order, order + plan_.gpus}, bandwidth, summary.kind, nic, nic});
    }
    return result;
  }

  const Summary &worst_;
  Plan plan_;
};

} // namespace

Plan settle(const Plan &own, std::span<const Summary> all) {
  const auto alike = [&](const Summary &summary) { return summary.digest == all.front().digest; };
  return std::ranges::all_of(all, alike) ? own : StandIn(worst_of(all)).plan();
}

} // namespace gpuccl::topo
