#include "topo/channels.hpp"

#include "topo/packing.hpp"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace gpuccl::topo {
namespace {

/// About 25 and 5 ms of work, which only hard cases use up.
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

class Finder {
public:
  Finder(const Graph &graph, const std::vector<int> &gpus, bool several_nodes, const Plan &plan)
      : graph_(graph), gpus_(gpus), several_nodes_(several_nodes), plan_(plan),
        outside_(plan.gpus) {}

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
        if (const Packing pairs = pack(graph_, paired, ring_budget);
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
  [[nodiscard]] Course course_of(Shape shape, PathClass worst) const {
    const bool open = several_nodes_ || shape == Shape::chain;
    Course course{plan_.gpus, plan_.gpus + (open ? 1 : 0)};
    for (int from = 0; from < plan_.gpus; ++from) {
      course.terminals.push_back(graph_.vertex_of(gpus_[from]));
      for (int to = 0; to < plan_.gpus; ++to) {
        const Path &there = plan_.unrelayed(from, to);
        const Path &back = plan_.unrelayed(to, from);
        if (from != to && shape == Shape::ring && there.kind <= worst) {
          course.hops.push_back({from, to, there.links});
        } else if (from != to && std::max(there.kind, back.kind) <= worst) {
          course.hops.push_back({from, to, joined(there.links, back.links)});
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
    if (several_nodes_) {
      course.terminals.push_back(graph_.network());
    }
    return course;
  }

  void add_nic_hops(Shape shape, int gpu, Course &course) const {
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
      const std::vector<int> &out = plan_.to_nic[gpu][nic].links;
      course.hops.push_back(
          {outside_, gpu, shape == Shape::ring ? in : joined(in, out), nic, foreign});
      if (shape == Shape::ring) {
        course.hops.push_back({gpu, outside_, out, nic, foreign});
      }
    }
  }

  [[nodiscard]] std::vector<Channel> channels_of(const Packing &packing, bool paired) const {
    std::vector<Channel> channels;
    for (const Tour &leaving : packing.tours) {
      std::vector tour{std::ssize(leaving) > plan_.gpus ? leaving.back() : leaving.front()};
      while (tour.size() < leaving.size()) {
        tour.push_back(leaving[tour.back()->to]);
      }
      Channel &channel = channels.emplace_back();
      channel.bandwidth = packing.bandwidth;
      channel.entry_nic = tour.front()->nic;
      channel.exit_nic = tour.back()->nic != none ? tour.back()->nic : channel.entry_nic;
      for (const Hop *hop : tour) {
        if (hop->from == outside_) {
          continue;
        }
        channel.gpus.push_back(hop->from);
        if (hop->to != outside_) {
          channel.kind =
              std::max({channel.kind, plan_.unrelayed(hop->from, hop->to).kind,
                        paired ? plan_.unrelayed(hop->to, hop->from).kind : PathClass{}});
        }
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
