#include "topo/cut.hpp"

#include <algorithm>
#include <limits>

namespace gpuccl::topo {
namespace {

constexpr double negligible = 1e-9;

/// Edmonds and Karp's maximum flow. It stops once it has `enough`.
double flow_between(const Graph &graph, const std::vector<std::vector<int>> &leaving,
                    std::vector<double> spare, int source, int sink, double enough) {
  const std::vector<Edge> &edges = graph.edges();
  double flow = 0;
  std::vector<int> reached_by;
  std::vector<int> queue;
  while (flow < enough) {
    reached_by.assign(graph.vertices(), none);
    queue.assign(1, source);
    for (size_t next = 0; next < queue.size() && reached_by[sink] == none; ++next) {
      for (const int edge : leaving[queue[next]]) {
        const int to = edges[edge].to;
        if (spare[edge] > negligible && to != source && reached_by[to] == none) {
          reached_by[to] = edge;
          queue.push_back(to);
        }
      }
    }
    if (reached_by[sink] == none) {
      break;
    }
    double more = enough;
    for (int at = sink; at != source; at = edges[reached_by[at]].from) {
      more = std::min(more, spare[reached_by[at]]);
    }
    for (int at = sink; at != source; at = edges[reached_by[at]].from) {
      spare[reached_by[at]] -= more;
      spare[reverse_of(reached_by[at])] += more;
    }
    flow += more;
  }
  return flow;
}

} // namespace

double narrowest_cut(const Graph &graph, const std::vector<double> &capacity,
                     const std::vector<int> &terminals) {
  std::vector<std::vector<int>> leaving(graph.vertices());
  for (int edge = 0; edge < static_cast<int>(capacity.size()); ++edge) {
    if (capacity[edge] > 0 || capacity[reverse_of(edge)] > 0) {
      leaving[graph.edges()[edge].from].push_back(edge);
    }
  }
  // Going round the terminals in any order leaves every such set at some step.
  double narrowest = std::numeric_limits<double>::infinity();
  for (size_t index = 0; index < terminals.size() && terminals.size() > 1; ++index) {
    const int next = terminals[(index + 1) % terminals.size()];
    narrowest = std::min(narrowest,
                         flow_between(graph, leaving, capacity, terminals[index], next, narrowest));
  }
  return narrowest;
}

} // namespace gpuccl::topo
