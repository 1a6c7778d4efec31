// Runs a schedule across nodes in the executor's kernel. The ranks of a node write to each other's
// arenas, and the host carries the rest. It lasts only while all ranks hold their leases for this
// call, which also gives it the node's board to itself.
#pragma once

#include "engine/across/host_run.hpp"
#include "engine/probe.hpp"

namespace gpuccl {

class DeviceRun {
public:
  /// Does what can fail before data moves, and throws a DeviceError if it does. The node's ranks
  /// are the cluster's that are on this node.
  DeviceRun(Conversation &conversation, Node &node, Gpu &gpu, const ScheduleProgram &program,
            const ScheduleCall &call, Queue queue);

  /// Once all ranks have one. True when the output is complete, and all messages have left.
  bool advance();
  [[nodiscard]] bool at_rest() const { return run_.at_rest(); }
  /// Those that it has used, but for the network's.
  [[nodiscard]] unsigned transports() const;
  /// The cluster's ranks on this node that the run deals with.
  [[nodiscard]] std::vector<int> awaited_mates() const;

private:
  enum class Stage : uint8_t { introduce, meet, probe, confirm, run };

  struct Ballot {
    uint64_t gpu;
    uint64_t epoch;
    uint16_t generation;
    bool lost;
  };

  template <class Step> void post_after(Step step);
  bool settle_vote();
  Stage meet();
  Stage map_arenas();
  Stage start();
  [[nodiscard]] PeerEnd end_of(int rank) const;
  void take_boxes(bool all_linked);

  Conversation &conversation_;
  Cluster &cluster_;
  Node &node_;
  Gpu &gpu_;
  const ScheduleProgram &program_;
  Queue queue_;
  ScheduleRun run_;
  net::Span boxes_;
  Stage stage_ = Stage::introduce;
  std::string cause_;
  /// These two are by the node's ranks.
  std::vector<Ballot> ballots_;
  std::vector<char *> arenas_;
  std::optional<Probe> probe_;
};

} // namespace gpuccl
