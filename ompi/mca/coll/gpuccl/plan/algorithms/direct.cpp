// The hand-fused kernels as the cost model sees them. One rank on each GPU serves, and reads and
// writes its peers' buffers itself. `fused` is the case of a single GPU.
#include "plan/algorithms/method.hpp"
#include "plan/schedule/buffers.hpp"
#include "plan/schedule/cost_model.hpp"
#include "plan/schedule/transfer.hpp"

#include <algorithm>

namespace gpuccl::planner {
namespace {

std::vector<int> servers_of(const Placement &placement) {
  std::vector<int> servers;
  for (int gpu = 0; gpu < placement.gpus(); ++gpu) {
    if (const std::span<const int> ranks = placement.on_gpu(0, gpu); !ranks.empty()) {
      servers.push_back(ranks.front());
    }
  }
  return servers;
}

int blocks_in(const Task &task, int rank, Area area) {
  const ScheduleShape shape{task.kind, task.placement.ranks(), task.root};
  return static_cast<int>(Cells(shape, rank).chunks(area));
}

bool can_serve(const Task &task) {
  const Placement &placement = task.placement;
  if (placement.nodes() > 1 || placement.ranks() > max_node_ranks) {
    return false;
  }
  const std::vector<int> servers = servers_of(placement);
  return std::ranges::all_of(servers, [&](int from) {
    return std::ranges::all_of(servers, [&](int to) {
      return task.plan.unrelayed(placement.seat(from).gpu, placement.seat(to).gpu).peer_writes;
    });
  });
}

bool can_fuse(const Task &task) {
  return task.placement.most_on_a_gpu() == task.placement.ranks() && can_serve(task);
}

Effort effort(const Task &task) {
  const int ranks = task.placement.ranks();
  const bool sliced = !has_block_for_each_rank(task.kind);
  double blocks = 0;
  for (int rank = 0; rank < ranks; ++rank) {
    blocks += blocks_in(task, rank, Area::input) + blocks_in(task, rank, Area::output);
  }
  Effort effort;
  // A read goes there and back.
  effort.hops = sliced || combines(task.kind) ? 2 : 1;
  effort.steps = 1;
  effort.step_blocks = sliced ? 1 : ranks;
  effort.served_blocks = sliced ? blocks / servers_of(task.placement).size()
                                : blocks / ranks * task.placement.most_on_a_gpu();
  return effort;
}

void add_traffic(const Task &task, Traffic &traffic) {
  std::vector<int> servers = servers_of(task.placement);
  if (cost::spares_root(task.kind, static_cast<int>(servers.size()))) {
    std::erase(servers, task.placement.on_gpu(0, task.placement.seat(task.root).gpu).front());
  }
  for (int rank = 0; rank < task.placement.ranks(); ++rank) {
    const double inputs = blocks_in(task, rank, Area::input);
    if (has_block_for_each_rank(task.kind)) {
      for (int peer = 0; peer < task.placement.ranks(); ++peer) {
        traffic.add(rank, peer, inputs > 0 && blocks_in(task, peer, Area::output) > 0 ? 1 : 0);
      }
      continue;
    }
    for (const int server : servers) {
      traffic.add(rank, server, inputs / servers.size());
      traffic.add(server, rank, 1.0 * blocks_in(task, rank, Area::output) / servers.size());
    }
  }
}

} // namespace

const Method fused_method{"fused", true, can_fuse, nullptr, effort, add_traffic};
const Method direct_method{"direct", true, can_serve, nullptr, effort, add_traffic};

} // namespace gpuccl::planner
