// Each channel is one lane that takes from the rank before it and gives to the next. Bcast and
// Reduce cut the ring at the root. Scan and Exscan go along the ranks in their own order.
#include "plan/algorithms/method.hpp"
#include "plan/schedule/lane_writer.hpp"

#include <algorithm>
#include <numeric>

namespace gpuccl::planner {
namespace {

/// Every other node is passed backwards. A ring then leaves and enters by the same GPU, and so
/// stays on its rail.
std::vector<int> order_on(const Task &task, int channel, int node) {
  const topo::Channel &ring = task.plan.rings[channel % task.plan.rings.size()];
  std::vector<int> order = task.placement.along(ring.gpus, node);
  if (node % 2 == 1) {
    std::ranges::reverse(order);
  }
  return order;
}

/// Whether data goes from a rank to its successor.
bool carries(const Task &task, int from, int to) {
  return from != to && !(task.kind == gpuccl_bcast && to == task.root) &&
         !(task.kind == gpuccl_reduce && from == task.root) && !(is_prefix(task.kind) && to == 0);
}

/// One rank's view of one channel.
class RingLane {
public:
  RingLane(const Task &task, Schedule &part, int channel)
      : shape_(part.shape), lane_(part.lanes[channel]), ranks_(shape_.ranks), order_(ranks_) {
    if (is_prefix(task.kind)) {
      std::iota(order_.begin(), order_.end(), 0);
    } else {
      for (int node = 0; node < task.placement.nodes(); ++node) {
        std::ranges::copy(order_on(task, channel, node),
                          &order_[task.placement.ranks_before(node)]);
      }
    }
    position_ = static_cast<int>(std::ranges::find(order_, part.rank) - order_.begin());
    lane_.channel = channel;
    if (carries(task, rank_behind(1), part.rank)) {
      lane_.from = {rank_behind(1), channel};
    }
    if (carries(task, part.rank, rank_behind(ranks_ - 1))) {
      lane_.to = {rank_behind(ranks_ - 1), channel};
    }
  }

  void write() {
    switch (shape_.kind) {
    case gpuccl_allreduce: return write_allreduce();
    case gpuccl_allgather: return write_allgather();
    case gpuccl_reduce_scatter_block: return write_reduce_scatter();
    case gpuccl_exscan: return write_exscan();
    default: return write_chain();
    }
  }

private:
  [[nodiscard]] int behind(int steps) const { return (position_ + 2 * ranks_ - steps) % ranks_; }
  [[nodiscard]] int rank_behind(int steps) const { return order_[behind(steps)]; }
  [[nodiscard]] bool has(LaneAddress peer) const { return peer.rank != LaneAddress::no_rank; }
  [[nodiscard]] ChunkIndex chunk(Area area, int block = 0) const {
    return chunk_of(shape_, area, block, lane_.channel);
  }

  /// In place, a rank's own input is already where its output belongs.
  void add(Step step) {
    step.writes = step.writes && (step.receives || !shape_.in_place);
    if (step.writes || step.sends) {
      lane_.steps.push_back(step);
    }
  }

  /// The chunk that starts here is complete after one round, and everywhere after a second.
  void write_allreduce() {
    const int last = 2 * ranks_ - 2;
    lane_.steps.reserve(last + 1);
    for (int step = 0; step <= last; ++step) {
      const uint32_t index = lane_.channel * ranks_ + behind(step);
      add(Action()
              .receive(step > 0)
              .read({Area::input, index}, step < ranks_)
              .write({Area::output, index}, step >= ranks_ - 1)
              .send(step < last));
    }
  }

  void write_allgather() {
    lane_.steps.reserve(ranks_);
    for (int step = 0; step < ranks_; ++step) {
      add(Action()
              .receive(step > 0)
              .read(chunk(Area::input), step == 0)
              .write(chunk(Area::output, rank_behind(step)))
              .send(step < ranks_ - 1));
    }
  }

  void write_reduce_scatter() {
    lane_.steps.reserve(ranks_);
    for (int step = 1; step <= ranks_; ++step) {
      add(Action()
              .receive(step > 1)
              .read(chunk(Area::input, rank_behind(step)))
              .write(chunk(Area::output), step == ranks_)
              .send(step < ranks_));
    }
  }

  void write_chain() {
    add(Action()
            .receive(has(lane_.from))
            .read(chunk(Area::input), shape_.kind != gpuccl_bcast || !has(lane_.from))
            .write(chunk(Area::output), shape_.kind != gpuccl_reduce || !has(lane_.to))
            .send(has(lane_.to)));
  }

  /// A rank keeps one value and passes on another, and in place it needs room for both.
  void write_exscan() {
    const bool between = has(lane_.from) && has(lane_.to);
    const ChunkIndex kept = chunk(between && shape_.in_place ? Area::scratch : Area::output);
    add(Action().receive().write(kept, has(lane_.from)));
    Step onward = Action().read(between ? kept : chunk(Area::input)).send(has(lane_.to));
    onward.accumulates = between;
    onward.target = chunk(Area::input);
    add(onward);
    if (kept.area == Area::scratch) {
      lane_.steps.push_back(Action().read(kept).write(chunk(Area::output)));
    }
  }

  const ScheduleShape &shape_;
  Lane &lane_;
  int ranks_;
  std::vector<int> order_;
  int position_ = 0;
};

void write(const Task &task, Schedule &part) {
  part.shape.block_chunks = task.channels * (task.kind == gpuccl_allreduce ? part.shape.ranks : 1);

  part.lanes.resize(task.channels);
  for (int channel = 0; channel < task.channels; ++channel) {
    RingLane(task, part, channel).write();
  }
}

Effort effort(const Task &task) {
  const int ranks = task.placement.ranks();
  const int nodes = task.placement.nodes();
  const int rounds = task.kind == gpuccl_allreduce ? 2 : 1;
  Effort effort{task.channels, rounds * (ranks - 1)};
  effort.network_hops = is_prefix(task.kind) ? task.placement.node_changes()
                        : nodes > 1          ? std::min(rounds * nodes, effort.hops)
                                             : 0;
  effort.steps = rounds == 2 || has_block_for_each_rank(task.kind) ? effort.hops + 1
                 : task.kind == gpuccl_exscan                      ? 2 + int{task.in_place}
                                                                   : 1;
  effort.step_blocks = 1.0 / task.channels / (rounds == 2 ? ranks : 1);
  effort.network_messages = nodes > 1 ? task.channels * std::max(effort.steps - 1, 1) : 0;
  effort.waits = rounds == 2 || has_block_for_each_rank(task.kind) ? effort.network_hops : 0;
  effort.scratch_chunks = task.kind == gpuccl_exscan && task.in_place ? task.channels : 0;
  return effort;
}

bool can_do(const Task &task) {
  return (combines(task.kind) || task.kind == gpuccl_bcast || task.kind == gpuccl_allgather) &&
         static_cast<size_t>(effort(task).steps) * task.channels <= most_steps;
}

void add_traffic(const Task &task, Traffic &traffic) {
  const Placement &placement = task.placement;
  const int node = traffic.node();
  const int nodes = placement.nodes();
  if (is_prefix(task.kind)) {
    for (const int rank : placement.on_node(node)) {
      if (rank > 0 && placement.seat(rank - 1).node != node) {
        traffic.add(rank - 1, rank, 1);
      }
      if (rank + 1 < placement.ranks()) {
        traffic.add(rank, rank + 1, 1);
      }
    }
    return;
  }
  const Effort lane = effort(task);
  const double blocks = lane.step_blocks * (has_root(task.kind) ? 1 : lane.hops);
  for (int channel = 0; channel < task.channels; ++channel) {
    std::vector<int> order = order_on(task, channel, node);
    order.push_back(order_on(task, channel, (node + 1) % nodes).front());
    if (nodes > 1) {
      order.insert(order.begin(), order_on(task, channel, (node + nodes - 1) % nodes).back());
    }
    for (size_t index = 1; index < order.size(); ++index) {
      if (carries(task, order[index - 1], order[index])) {
        traffic.add(order[index - 1], order[index], blocks);
      }
    }
  }
}

} // namespace

const Method ring_method{"ring", false, can_do, write, effort, add_traffic};

} // namespace gpuccl::planner
