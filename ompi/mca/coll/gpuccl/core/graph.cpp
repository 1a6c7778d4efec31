#include "core/graph.hpp"

#include "connect/messages.hpp"
#include "core/abandoned.hpp"
#include "core/parameters.hpp"
#include "core/watchdog.hpp"

#include <bit>
#include <map>

namespace gpuccl {

bool graph_is_connected(const Outline &outline, const std::function<void()> &check) {
  gpuccl_communicator &communicator = outline.communicator;
  // Open MPI keeps what a failure cuts short.
  auto words = std::make_shared<std::map<int, uint64_t>>();
  std::map<int, uint64_t> &reached_by_neighbor = *words;
  for (const auto *ranks : {&outline.neighbors.sources, &outline.neighbors.targets}) {
    for (const int rank : *ranks) {
      reached_by_neighbor[rank] = 0;
    }
  }
  std::erase_if(reached_by_neighbor, [](const auto &entry) { return entry.first < 0; });

  Messages messages(outline.host, communicator, gpuccl_blocking_tag);
  uint64_t reached = uint64_t{1} << communicator.rank;
  for (int hops = 1; hops < communicator.size; ++hops) {
    for (auto &[rank, theirs] : reached_by_neighbor) {
      messages.receive(rank, &theirs, sizeof theirs);
      messages.send(rank, &reached, sizeof reached);
    }
    try {
      wait_for(
          outline.host, communicator, planner::name_of(outline.call.kind),
          [&] { return check(), messages.finished(); }, [&] { return messages.awaited(); });
    } catch (const Error &) {
      messages.abandon();
      keep_for_good(words);
      throw;
    }
    for (const auto &[rank, theirs] : reached_by_neighbor) {
      reached |= theirs;
    }
  }
  return std::popcount(reached) == communicator.size;
}

} // namespace gpuccl
