// Runs a schedule across nodes on host memory: the executor in this thread, with every peer behind
// a proxy. It shares nothing with other calls, so it needs no turn and no vote.
#pragma once

#include "connect/connections.hpp"
#include "connect/message_context.hpp"
#include "device/cpu/cpu_executor.hpp"

namespace gpuccl {

/// For the GPU's executor.
SlotOptions network_slots(const Connections &connections, const Cluster &cluster);
/// Those that such a launch uses, but for the network's.
unsigned transports_of(const ScheduleLaunch &launch, const ScheduleProgram &program,
                       const Connections &connections);

class HostRun {
public:
  /// The program must outlive it.
  HostRun(MessageContext &context, const ScheduleProgram &program, const ScheduleCall &call);
  HostRun(const HostRun &) = delete;
  HostRun &operator=(const HostRun &) = delete;

  /// True once the output is complete, and all messages have left.
  bool advance();

private:
  Execution execution_;
  std::shared_ptr<PoolBlock> state_;
  std::shared_ptr<PoolBlock> boxes_;
  std::optional<net::LaneProxy> proxy_;
  cpu::HostLanes lanes_{execution_};
  bool started_ = false;
};

/// Gives every rank the OR of all ranks' words, once all have come.
class Vote {
public:
  Vote(MessageContext &context, uint64_t bits);

  std::optional<uint64_t> advance() { return run_.advance() ? std::optional(bits_) : std::nullopt; }

private:
  uint64_t bits_;
  HostRun run_;
};

} // namespace gpuccl
