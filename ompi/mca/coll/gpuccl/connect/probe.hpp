// Finds out whether the ranks' GPUs really take each other's writes, and give exported memory back.
// Runtimes claim both where neither holds. Two processes try each other once, by connections with
// no slots. If some pairs work, schedules can go round the others. If a rank reaches no one, all
// step down together.
#pragma once

#include "connect/call_descriptor.hpp"

#include <span>

namespace gpuccl {

class Probe {
public:
  /// `gpu` is null on a rank whose buffers are on the host, which only votes.
  Probe(Node &node, gpuccl_communicator &communicator, Gpu *gpu,
        std::span<const PostedDescriptor> offers);

  /// True once the node's transports are settled.
  bool advance();
  /// Those that it is waiting for, if any.
  Messages *messages() { return connections_ ? connections_->messages() : nullptr; }

private:
  enum class Stage : uint8_t { recall, connect, conclude };

  struct Ballot {
    /// The ranks whose GPUs do not take this one's writes.
    uint64_t unreached = 0;
    uint8_t lost = 0;
    bool wants_probe = false;
    /// Some peer is to be reached through the host, or its buffers are not to be read.
    bool has_distant = false;
    bool shuns_reads = false;
  };

  [[nodiscard]] bool anyone_wants_probe() const;
  void start_connections();
  /// Posts what this process knows.
  void vote();
  void note_probed();
  void settle();

  Node &node_;
  gpuccl_communicator &communicator_;
  Gpu *gpu_;
  std::vector<CallDescriptor> offers_;
  std::optional<Connections> connections_;
  Stage stage_ = Stage::recall;
  std::string cause_;
};

} // namespace gpuccl
