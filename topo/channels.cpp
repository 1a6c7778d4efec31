#include "topo/channels.hpp"

#include "topo/packing.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace gpuccl::topo {
namespace {

/// About 20 and 4 ms of work, which only hard cases use up.
constexpr int64_t ring_budget = 10000000;
constexpr int64_t chain_budget = 2000000;

enum class Shape : uint8_t { ring, chain };

std::vector<int> joined(std::vector<int> links, const std::vector<int> &more) {
  links.insert(links.end(), more.begin(), more.end());
  return links;
}

/// For tours that each stand for a ring and its opposite. The way back may take other links.
Course both_ways(const Course &course) {
  std::map<std::array<int, 3>, const Hop *> hops;
  for (const Hop &hop : course.hops) {
    hops[{hop.from, hop.to, hop.nic}] = &hop;
  }
  Course paired{course.gpus, course.stops, {}, course.terminals, false, 2};
  for (Hop hop : course.hops) {
    if (const auto back = hops.find({hop.to, hop.from, hop.nic}); back != hops.end()) {
      hop.links = joined(hop.links, back->second->links);
      paired.hops.push_back(std::move(hop));
    }
  }
  return paired;
}

Channel opposite_of(Channel ring) {
  std::reverse(ring.gpus.begin() + (ring.entry_nic == none ? 1 : 0), ring.gpus.end());
  std::swap(ring.entry_nic, ring.exit_nic);
  return ring;
}

/// The plan's GPUs at each stop. A channel passes one GPU's partitions in a row, unless they are
/// all.
std::vector<std::vector<int>> stops_of(const Graph &graph, const std::vector<int> &gpus,
                                       const Plan &plan) {
  const auto device = [&](int gpu) { return graph.device_of(gpus[gpu]); };
  const bool one_device =
      std::ranges::all_of(gpus, [&](int gpu) { return graph.device_of(gpu) == device(0); });
  std::vector<std::vector<int>> stops;
  for (int gpu = 0; gpu < plan.gpus; ++gpu) {
    const auto stop = std::ranges::find_if(stops, [&](const std::vector<int> &parts) {
      return !one_device && device(parts.back()) == device(gpu) &&
             std::max(plan.unrelayed(gpu, parts.back()).kind,
                      plan.unrelayed(parts.back(), gpu).kind) == PathClass::linked;
    });
    (stop != stops.end() ? *stop : stops.emplace_back()).push_back(gpu);
  }
  return stops;
}

class Finder {
public:
  Finder(const Graph &graph, const std::vector<int> &gpus, bool several_nodes, const Plan &plan)
      : graph_(graph), gpus_(gpus), several_nodes_(several_nodes), plan_(plan),
        stops_(stops_of(graph, gpus, plan)), outside_(static_cast<int>(stops_.size())) {}

  struct Found {
    std::vector<Channel> channels;
    double bound;
  };

  /// Keeps to the best class of path that can carry a channel. The last class allows every hop.
  [[nodiscard]] Found find(Shape shape) const {
    size_t hops_tried = 0;
    for (const PathClass worst : {PathClass::linked, PathClass::forwarded, PathClass::sockets}) {
      const Course course = course_of(shape, worst);
      if (std::exchange(hops_tried, course.hops.size()) == course.hops.size()) {
        continue;
      }
      const double bound = upper_bound(graph_, course);
      // Networks built in rails are fastest when a ring comes and goes by the same NIC.
      Course on_rails = course;
      on_rails.one_nic = true;
      Packing best;
      if (several_nodes_ && shape == Shape::ring && plan_.nics > 1) {
        best = pack(graph_, on_rails, ring_budget / 4);
      }
      if (to_beat(best, bound) < bound) {
        Packing free = pack(graph_, course, shape == Shape::ring ? ring_budget : chain_budget);
        best = free.total() > to_beat(best, bound) ? std::move(free) : best;
      }
      // Where links are few and all must be filled, rings are far easier to find in opposite pairs.
      if (shape == Shape::ring && !best.tours.empty() && to_beat(best, bound) < bound) {
        const Course paired = both_ways(course);
        const int64_t budget = worst == PathClass::linked ? 2 * ring_budget : ring_budget / 2;
        if (const Packing pairs = pack(graph_, paired, budget);
            2 * pairs.total() > to_beat(best, bound)) {
          return {channels_of(pairs, true), bound};
        }
      }
      if (!best.tours.empty()) {
        return {channels_of(best, false), bound};
      }
    }
    throw std::logic_error("no channel passes all GPUs");
  }

private:
  /// Between two GPUs. A chain's data goes both ways.
  [[nodiscard]] Path way(Shape shape, int from, int to) const {
    Path there = plan_.unrelayed(from, to);
    if (const Path &back = plan_.unrelayed(to, from); shape == Shape::chain) {
      there.kind = std::max(there.kind, back.kind);
      there.links = joined(there.links, back.links);
    }
    return there;
  }

  [[nodiscard]] Course course_of(Shape shape, PathClass worst) const {
    const bool open = several_nodes_ || shape == Shape::chain;
    Course course{outside_, outside_ + (open ? 1 : 0)};
    for (int from = 0; from < outside_; ++from) {
      course.terminals.push_back(graph_.vertex_of(gpus_[stops_[from].front()]));
      for (int to = 0; to < outside_; ++to) {
        const Path path = way(shape, stops_[from].back(), stops_[to].front());
        if (from != to && path.kind <= worst) {
          course.hops.push_back({from, to, path.links});
        }
      }
      if (shape == Shape::chain) {
        course.hops.push_back({from, outside_, {}});
      }
      if (several_nodes_) {
        add_nic_hops(shape, from, course);
      } else if (open) {
        course.hops.push_back({outside_, from, {}});
      }
    }
    // A hop to a stop goes on through its partitions.
    for (Hop &hop : course.hops) {
      for (size_t part = 1; hop.to != outside_ && part < stops_[hop.to].size(); ++part) {
        hop.links =
            joined(hop.links, way(shape, stops_[hop.to][part - 1], stops_[hop.to][part]).links);
      }
    }
    if (several_nodes_) {
      course.terminals.push_back(graph_.network());
    }
    return course;
  }

  void add_nic_hops(Shape shape, int stop, Course &course) const {
    const int gpu = stops_[stop].front();
    const auto distance = [&](int from, int nic) { return plan_.to_nic[from][nic].kind; };
    for (int nic = 0; nic < plan_.nics; ++nic) {
      bool nearest_gpu = true;
      for (int other = 0; other < plan_.gpus; ++other) {
        nearest_gpu = nearest_gpu && distance(gpu, nic) <= distance(other, nic);
      }
      if (!nearest_gpu && distance(gpu, nic) > distance(gpu, plan_.nics_of_gpu[gpu].front())) {
        continue;
      }
      const bool foreign = std::ranges::count(plan_.nics_of_gpu[gpu], nic) == 0;
      const std::vector<int> &in = plan_.from_nic[gpu][nic].links;
      const std::vector<int> &out =
          plan_.to_nic[shape == Shape::ring ? stops_[stop].back() : gpu][nic].links;
      course.hops.push_back(
          {outside_, stop, shape == Shape::ring ? in : joined(in, out), nic, foreign});
      if (shape == Shape::ring) {
        course.hops.push_back({stop, outside_, out, nic, foreign});
      }
    }
  }

  [[nodiscard]] std::vector<Channel> channels_of(const Packing &packing, bool paired) const {
    std::vector<Channel> channels;
    for (const Tour &leaving : packing.tours) {
      std::vector tour{std::ssize(leaving) > outside_ ? leaving.back() : leaving.front()};
      while (tour.size() < leaving.size()) {
        tour.push_back(leaving[tour.back()->to]);
      }
      Channel &channel = channels.emplace_back();
      channel.bandwidth = packing.bandwidth;
      channel.entry_nic = tour.front()->nic;
      channel.exit_nic = tour.back()->nic != none ? tour.back()->nic : channel.entry_nic;
      for (const Hop *hop : tour) {
        if (hop->from != outside_) {
          channel.gpus = joined(channel.gpus, stops_[hop->from]);
        }
      }
      const bool closed = std::ssize(leaving) == outside_;
      for (int hop = closed ? 0 : 1; hop < plan_.gpus; ++hop) {
        const int from = channel.gpus[(hop + plan_.gpus - 1) % plan_.gpus];
        channel.kind = std::max(
            channel.kind, way(paired ? Shape::chain : Shape::ring, from, channel.gpus[hop]).kind);
      }
      if (paired) {
        channels.push_back(opposite_of(channel));
      }
    }
    interleave_nics(channels);
    return channels;
  }

  /// Puts each NIC's first channel before any second one, so that the first few channels use many
  /// NICs, and channels of one number meet on one rail where nodes differ.
  static void interleave_nics(std::vector<Channel> &channels) {
    std::map<int, int> turns;
    std::map<std::pair<int, int>, Channel> ordered;
    for (Channel &channel : channels) {
      const int nic = channel.entry_nic;
      ordered[{turns[nic]++, nic}] = std::move(channel);
    }
    channels.clear();
    for (auto &[place, channel] : ordered) {
      channels.push_back(std::move(channel));
    }
  }

  const Graph &graph_;
  const std::vector<int> &gpus_;
  bool several_nodes_;
  const Plan &plan_;
  std::vector<std::vector<int>> stops_;
  int outside_;
};

} // namespace

void find_channels(const Graph &graph, const std::vector<int> &gpus, bool several_nodes,
                   Plan &plan) {
  if (plan.gpus == 1 && !several_nodes) {
    plan.rings = plan.trees = {Channel{{0}}};
    return;
  }
  const Finder finder(graph, gpus, several_nodes, plan);
  Finder::Found rings = finder.find(Shape::ring);
  plan.rings = std::move(rings.channels);
  plan.ring_bound = rings.bound;
  plan.trees = finder.find(Shape::chain).channels;
}

} // namespace gpuccl::topo
