// One call in normal form: MPI's rules on roots, groups and MPI_IN_PLACE are spent here.
#pragma once

#include "engine/buffer.hpp"
#include "engine/process.hpp"

namespace gpuccl {

struct Collective {
  Collective(Process &process, gpuccl_communicator &communicator, const gpuccl_call &call);

  [[nodiscard]] bool on_device() const {
    return send_location.on_device() || recv_location.on_device();
  }
  /// Counts it in the report.
  void note(Path path) const;

  Process &process;
  gpuccl_communicator &communicator;
  const gpuccl_call &call;

  /// What the call reads and what it writes. In place, the first is part of the receive buffer.
  Buffer send;
  Buffer recv;
  Location send_location;
  Location recv_location;
  bool in_place = false;
  /// The call may leave some of `recv` as it is, or read it.
  bool keeps_recv = false;

private:
  void locate();
  void set_buffers();
  void set_rooted_buffers(int send_blocks, int recv_blocks, bool root_sends);
  void set(int send_blocks, int recv_blocks);
};

} // namespace gpuccl
