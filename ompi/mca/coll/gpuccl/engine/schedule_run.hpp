// Runs a schedule: one executor kernel on each rank, launched again if a lane left early. The
// process's lease is held from construction until advance() has returned true.
#pragma once

#include "engine/launcher.hpp"
#include "engine/schedule_layout.hpp"
#include "engine/schedule_program.hpp"
#include "transport/copy_proxy.hpp"
#include "transport/net/lane_proxy.hpp"

#include <functional>

namespace gpuccl {

/// This rank's own side of a call.
struct ScheduleCall {
  Reduction reduction;
  /// Block 0 of each, as kernels reach it. In place, they overlap.
  const char *input = nullptr;
  char *output = nullptr;
  uint64_t block_bytes = 0;
  /// Ranks of the call on this GPU, with this one.
  unsigned sharers = 1;
  /// Looks at a flag before a lane leaves. One takes about 0.5 µs.
  uint32_t patience = 2000;

  /// In place, the root of a Bcast or a Scatter has its result where its input is.
  void place_roots_output(const ScheduleShape &shape, int rank) {
    if (output == nullptr && rank == shape.root && shape.in_place) {
      output = const_cast<char *>(input) + (shape.kind == gpuccl_scatter ? rank * block_bytes : 0);
    }
  }
};

struct PeerEnd {
  /// The data of its arena or its window, as this process's kernels reach it.
  char *data = nullptr;
  /// What its ScheduleRun says.
  uint64_t epoch = 0;
  /// Only the copy engine needs it.
  const Peer *peer = nullptr;
};

/// All of the kernel's argument but the GPU's memory and width. Throws a DeviceError if the call is
/// beyond the executor's limits.
Execution plan_execution(const ScheduleProgram &program, const Carriage &carriage,
                         const ScheduleCall &call);

/// Gives the proxy the lanes' ends whose links are null. The first half of `boxes` becomes their
/// inboxes, and the second their outboxes.
void hand_lanes_to(net::LaneProxy &proxy, const ScheduleProgram &program, Execution &execution,
                   const net::Span &boxes);

class ScheduleRun {
public:
  static bool supports(Reduction reduction);

  /// Does all that can fail, and throws a DeviceError if it does. Peers are not touched, so the
  /// run may be dropped unstarted. The program must outlive it.
  ScheduleRun(Gpu &gpu, const ScheduleProgram &program, Carriage carriage,
              const ScheduleCall &call);
  ScheduleRun(const ScheduleRun &) = delete;
  ScheduleRun &operator=(const ScheduleRun &) = delete;

  /// Where generations in this rank's memory start. Its peers must be told.
  [[nodiscard]] uint64_t epoch() const { return execution_.epoch; }
  [[nodiscard]] Protocol protocol() const { return execution_.protocol; }

  /// Once every rank has its run. `ends` is by rank, and is read only at the program's peers.
  void start(std::span<const PeerEnd> ends, Queue queue);
  /// For a carriage by network, in place of start(). Peers whose end has no data are the courier's.
  void link(const std::function<PeerEnd(int rank)> &end_of, unsigned sharers);
  /// That the lanes need for those peers.
  [[nodiscard]] size_t box_bytes() const;
  void start(net::Courier &courier, const net::Span &boxes, Queue queue);
  /// Whether no kernel of it is queued or running. It launches none.
  [[nodiscard]] bool at_rest() const { return gpu_.self().finished(ticket_); }

  /// True once this rank's output is complete, and no peer will write to its memory again.
  bool advance();
  [[nodiscard]] unsigned launches() const { return launches_; }

private:
  void open_memory(const Carriage &carriage);
  void size_blocks(unsigned sharers);
  void begin(Queue queue);
  void hand_to_proxy(std::span<const PeerEnd> ends);
  void launch();

  Gpu &gpu_;
  const ScheduleProgram &program_;
  ScheduleCall call_;
  Medium medium_;
  std::shared_ptr<const PoolBlock> table_;
  Execution execution_{};
  std::optional<CopyProxy> proxy_;
  std::optional<net::LaneProxy> network_proxy_;
  Queue queue_ = Queue::aside;
  /// Zero if no kernel is to come.
  uint64_t ticket_ = 0;
  unsigned launches_ = 0;
  TicketWatch watch_;
  unsigned proxy_polls_ = 0;
};

} // namespace gpuccl
