// One call of a schedule as the executor's argument, in any form, and the memory that it borrows.
#pragma once

#include "exec/schedule_program.hpp"
#include "plan/algorithms/patterns.hpp"
#include "plan/schedule/schedule_layout.hpp"
#include "transport/gpu.hpp"
#include "transport/net/lane_proxy.hpp"

#include <functional>

namespace gpuccl {

struct Collective;

/// This rank's own side of a call.
struct ScheduleCall {
  Reduction reduction;
  /// Block 0 of each, as kernels reach it. In place, they overlap.
  const char *input = nullptr;
  char *output = nullptr;
  uint64_t block_bytes = 0;

  /// Polls of a flag before a lane leaves. One takes about 0.5 µs.
  uint32_t spin_limit = 2000;

  /// Empty for even blocks. Otherwise as in an Execution.
  std::vector<BlockSpan> spans{};
  uint32_t input_spans = 0;

  /// On the call's own buffers, where no block is longer than `block_bytes`. Nothing if they must
  /// be packed.
  static std::optional<ScheduleCall> in_own_buffers(const Collective &collective,
                                                    size_t block_bytes);

  /// A root of a Bcast or a Scatter that has no receive buffer has its result where its input is.
  void place_roots_output(const ScheduleShape &shape, int rank) {
    if (output == nullptr && rank == shape.root && !reduces(shape.kind)) {
      output = const_cast<char *>(input) + (shape.kind == gpuccl_scatter ? rank * block_bytes : 0);
    }
  }
};

/// The executor's part of a set of connections. Its calls run one after another.
struct ExecutorEnds {
  /// By medium and link. Empty for a medium that there are no inboxes in.
  std::array<std::vector<char *>, 2> inboxes;
  /// As bits: the links that go through host memory even where the medium is the device.
  uint64_t host_links = 0;
  /// Within each. The Signals follow the slots.
  uint32_t slots_offset = 0;
  uint32_t signals_offset = 0;
  unsigned rank = 0;
  ExecutorState *state = nullptr;
  /// The ranks on this GPU, and whether they take turns there.
  unsigned sharers = 1;
  bool takes_turns = false;
  /// The most blocks of a kernel that spins, or zero if these are for plain calls.
  unsigned spinning_blocks = 0;
  /// For plain calls: the host's copy of the state's.
  uint64_t epoch = 0;
  /// Made at first need.
  std::shared_ptr<PoolBlock> proxy_signals;
  /// Launches that are queued, and graphs, share these.
  std::weak_ptr<const Slab::Block> scratch;
  std::array<std::weak_ptr<const net::Span>, 2> boxes;
};

/// All of the kernel's argument but its memory and width. Throws a DeviceError if the call is
/// beyond the executor's limits.
Execution plan_execution(const ScheduleProgram &program, const SlotOptions &slot_options,
                         const ScheduleCall &call);

/// Gives the proxy the lanes' ends that no link serves.
void hand_lanes_to(net::LaneProxy &proxy, const ScheduleProgram &program,
                   const Execution &execution);

class ScheduleLaunch {
public:
  /// Gives device memory that the network can use, or an empty span.
  using DirectMemory = std::function<net::Span(size_t bytes)>;

  static bool supports(Reduction reduction);

  /// Throws a DeviceError if anything is lacking. Peers are not touched, so it may be dropped
  /// unused. The call must have bytes.
  ScheduleLaunch(Gpu &gpu, ExecutorEnds &ends, const ScheduleProgram &program,
                 const SlotOptions &slot_options, const ScheduleCall &call,
                 const DirectMemory &direct = {});

  Execution execution;
  /// These must last until the kernel has ended. The last is null if no proxy has a part.
  std::shared_ptr<const PoolBlock> table;
  std::shared_ptr<const PoolBlock> spans;
  Slab::Handle scratch;
  std::shared_ptr<const net::Span> boxes;
  /// Messages to ranks on this node go through a proxy too.
  bool proxies_mates = false;

private:
  void take_scratch(Gpu &gpu, ExecutorEnds &ends);
  void take_boxes(Gpu &gpu, ExecutorEnds &ends, const ScheduleProgram &program,
                  const DirectMemory &direct);
  void size_blocks(const DeviceFacts &facts, const ExecutorEnds &ends);
};

} // namespace gpuccl
