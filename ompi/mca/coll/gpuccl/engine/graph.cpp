#include "engine/graph.hpp"

#include "engine/messages.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace gpuccl {

bool graph_is_connected(const Outline &outline) {
  gpuccl_communicator &communicator = outline.communicator;
  std::map<int, uint64_t> reached_by_neighbor;
  for (const int rank : outline.neighbors.sources) {
    if (rank >= 0 && std::ranges::count(outline.neighbors.targets, rank) > 0) {
      reached_by_neighbor[rank] = 0;
    }
  }

  Messages messages(outline.host, communicator, gpuccl_blocking_tag);
  uint64_t reached = uint64_t{1} << communicator.rank;
  for (int hops = 1; hops < communicator.size; ++hops) {
    for (auto &[rank, theirs] : reached_by_neighbor) {
      messages.receive(rank, &theirs, sizeof theirs);
      messages.send(rank, &reached, sizeof reached);
    }
    while (!messages.finished()) {
      outline.host.progress();
    }
    for (const auto &[rank, theirs] : reached_by_neighbor) {
      reached |= theirs;
    }
  }
  return std::popcount(reached) == communicator.size;
}

} // namespace gpuccl
