// Every block goes straight to its target. A pair's round is its distance in nodes and in places
// within a node, both from sender to receiver, so the two ends find the same lane and channel
// without talking. Where a node has fewer ranks than another, some rounds stay empty.
#include "plan/algorithms/method.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>

namespace gpuccl::planner {
namespace {

int rounds_of(const Task &task) { return task.placement.nodes() * task.placement.most_on_a_node(); }

/// Channels beyond one for each round split the blocks.
int parts_of(const Task &task) { return std::max(1, task.channels / rounds_of(task)); }

bool carries(const Task &task, int from, int to) {
  return from != topo::none && to != topo::none &&
         (task.kind != gpuccl_gather || to == task.root) &&
         (task.kind != gpuccl_scatter || from == task.root);
}

class Exchange {
public:
  Exchange(const Task &task, Schedule &part)
      : task_(task), part_(part), parts_(parts_of(task)),
        node_(task.placement.seat(part.rank).node), place_(task.placement.local_index(part.rank)),
        writer_(part) {
    part.lanes.resize(has_all_rounds(part.rank) ? part.shape.most_lanes : parts_);
  }

  void write(int round, bool sending) {
    const int peer = peer_in(round, sending ? 1 : -1);
    if (!(sending ? carries(task_, part_.rank, peer) : carries(task_, peer, part_.rank)) ||
        (round == 0 && !sending)) {
      return;
    }
    for (int index = 0; index < parts_; ++index) {
      const int lane = lane_of(part_.rank, round, index);
      Lane &ends = part_.lanes[lane];
      ends.channel = (round * parts_ + index) % task_.channels;
      if (round > 0) {
        (sending ? ends.to : ends.from) = LaneAddress{peer, lane_of(peer, round, index)};
      }
      const ChunkIndex source =
          chunk_of(part_.shape, Area::input, task_.kind == gpuccl_gather ? 0 : peer, index);
      const ChunkIndex target =
          chunk_of(part_.shape, Area::output, task_.kind == gpuccl_scatter ? 0 : peer, index);
      writer_.add(lane, round == 0 ? Action().read(source).write(target)
                        : sending  ? Action().read(source).send()
                                   : Action().receive().write(target));
    }
  }

private:
  /// A rank that deals only with the root needs only that round's lanes.
  [[nodiscard]] bool has_all_rounds(int rank) const {
    return !has_root(task_.kind) || rank == task_.root;
  }
  [[nodiscard]] int lane_of(int rank, int round, int index) const {
    return (has_all_rounds(rank) ? round * parts_ : 0) + index;
  }

  [[nodiscard]] int peer_in(int round, int direction) const {
    const int nodes = task_.placement.nodes();
    const int places = task_.placement.most_on_a_node();
    const std::span<const int> ranks =
        task_.placement.on_node((node_ + nodes + direction * (round / places)) % nodes);
    const size_t place = (place_ + places + direction * (round % places)) % places;
    return place < ranks.size() ? ranks[place] : topo::none;
  }

  const Task &task_;
  Schedule &part_;
  int parts_;
  int node_;
  int place_;
  LaneWriter writer_;
};

void write(const Task &task, Schedule &part) {
  part.shape.block_chunks = parts_of(task);

  Exchange exchange(task, part);
  // In place, a block has left before another takes its room, so there is no need for scratch.
  for (const bool sending : {true, false}) {
    for (int round = 0; round < rounds_of(task); ++round) {
      exchange.write(round, sending);
    }
  }
}

Effort effort(const Task &task) {
  const Placement &placement = task.placement;
  Effort effort{rounds_of(task) * parts_of(task), int{placement.ranks() > 1},
                int{placement.nodes() > 1}, has_root(task.kind) ? 1 : 2, 1.0 / parts_of(task)};
  effort.network_messages = (placement.ranks() - placement.fewest_on_a_node()) * parts_of(task);
  effort.waits = has_root(task.kind) ? 0 : effort.network_hops;
  return effort;
}

bool can_do(const Task &task) {
  // A lane takes as much memory as three steps.
  constexpr size_t most_rounds = most_steps / 8;
  const bool waits = task.kind == gpuccl_alltoall && task.in_place;
  return (task.kind == gpuccl_alltoall || task.kind == gpuccl_gather ||
          task.kind == gpuccl_scatter) &&
         static_cast<size_t>(rounds_of(task)) <=
             (waits ? LaneWriter::most_awaited_lanes : most_rounds);
}

void add_traffic(const Task &task, Traffic &traffic) {
  const std::span<const int> here = task.placement.on_node(traffic.node());
  const int others = task.placement.ranks() - static_cast<int>(here.size());
  const bool root_here = std::ranges::count(here, task.root) > 0;
  for (const int rank : here) {
    for (const int peer : here) {
      traffic.add(rank, peer, carries(task, rank, peer) ? 1 : 0);
    }
    const int with_root = root_here ? 0 : 1;
    const int as_root = rank == task.root ? others : 0;
    const auto [leaving, entering] = task.kind == gpuccl_gather    ? std::pair(with_root, as_root)
                                     : task.kind == gpuccl_scatter ? std::pair(as_root, with_root)
                                                                   : std::pair(others, others);
    traffic.add(rank, Traffic::elsewhere, leaving);
    traffic.add(Traffic::elsewhere, rank, entering);
  }
}

} // namespace

const Method pairwise_method{"pairwise", true, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
