#include "device/cpu/cpu_executor.hpp"

#include "kernels/executor.hpp"

#include <span>

namespace gpuccl::cpu {
namespace {

struct LoneThread {
  static unsigned thread() { return 0; }
  static unsigned threads() { return 1; }
  static void barrier() {}
  static bool all(bool value) { return value; }
};

template <Protocol Which> bool run_lanes(const Execution &execution) {
  LaneTasks tasks;
  const LaneRun<WireOf<Which, LoneThread, line_seats>, LoneThread> lanes(execution, tasks);
  bool finished = true;
  for (unsigned lane = 0; lane < execution.lanes; ++lane) {
    finished &= lanes.run(lane);
  }
  return finished;
}

} // namespace

Execution unguarded(const Execution &execution, const GuardedMemory &memory) {
  const auto unguard = [&]<class T>(T *&address) {
    address = reinterpret_cast<T *>(memory.unguard(reinterpret_cast<const char *>(address)));
  };
  Execution real = execution;
  unguard(real.table);
  unguard(real.input);
  unguard(real.output);
  unguard(real.scratch);
  unguard(real.device_room);
  unguard(real.inbox_room);
  unguard(real.outboxes);
  for (PeerLink &link : std::span(real.links, real.link_count)) {
    unguard(link.mailroom);
  }
  return real;
}

bool run(Execution execution) {
  execution.patience =
      1; // A lane that waits holds up the others, and leaving costs next to nothing.
  switch (execution.protocol) {
  case Protocol::ll: return run_lanes<Protocol::ll>(execution);
  case Protocol::ll128: return run_lanes<Protocol::ll128>(execution);
  default: return run_lanes<Protocol::simple>(execution);
  }
}

} // namespace gpuccl::cpu
