// Gathers one communicator's sends and receives, and writes them as jobs of the kernel.
#pragma once

#include "core/bridge.h"
#include "exec/program_writer.hpp"

#include <map>

namespace gpuccl::stream {

class P2pWriter {
public:
  /// Those of one connection keep their order. `in` is as in a Wait.
  void add(P2pConnection connection, uint8_t in, const P2pWork &work,
           unsigned most_blocks = proxy_blocks);
  void write(ProgramWriter &writer, Status *status, const gpuccl_communicator &communicator) const;

private:
  /// The proxy's one thread keeps no more busy.
  static constexpr unsigned proxy_blocks = 4;

  struct Queued {
    P2pConnection connection;
    std::vector<P2pWork> works;
  };

  /// By peer, FIFO and direction.
  std::map<std::tuple<int, const P2pFifo *, bool>, Queued> connections_;
  unsigned most_blocks_ = 0;
};

} // namespace gpuccl::stream
